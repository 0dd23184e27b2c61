package schedule

import (
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// A fence follows the task seq. Without Fence it stands for the failure to make one.
type fence struct {
	op.Fence
	seq uint64
	err error
}

const (
	// Most futures are never waited for, so a stream gets a fence only when somebody
	// waits, after a graph, and once in this many tasks.
	fenceInterval = 256
	// A stream looks at its oldest fences once it has this many.
	maxIdleFences = 8
	// With more tasks running than this, a stream will not be idle in a moment.
	maxIdleTasks = 4
)

// mark makes sure that a fence follows the issued task seq, and returns how many
// fences the stream has.
func (s *Stream) mark(seq uint64) int {
	s.markMu.Lock()
	defer s.markMu.Unlock()
	if s.marked < seq {
		f := fence{seq: s.issued.Load()}
		f.Fence, f.err = s.Queue.Mark()
		s.fences, s.marked = append(s.fences, f), f.seq
	}
	return len(s.fences)
}

func (s *Stream) unmarked(seq uint64) bool {
	s.markMu.Lock()
	defer s.markMu.Unlock()
	return s.marked < seq
}

// patience says how long to wait for a fence.
type patience uint8

const (
	poll patience = iota
	spin
	block
)

// settle retires the tasks up to the issued task seq, as far as it can with this
// much patience. It gives way to any goroutine that is already at it.
func (s *Stream) settle(seq uint64, p patience) {
	for more := true; more && s.passed.Load() < seq && s.settleMu.TryLock(); s.settleMu.Unlock() {
		if idler, ok := s.Queue.(op.Idler); ok && p != poll && s.passed.Load()+maxIdleTasks >= s.issued.Load() && s.unmarked(seq) {
			idler.AwaitIdle()
		}
		s.mark(seq)
		more = s.passFence(p)
	}
}

// passFence retires the tasks before the first fence, and reports whether it could.
func (s *Stream) passFence(p patience) bool {
	s.markMu.Lock()
	if len(s.fences) == 0 {
		s.markMu.Unlock()
		return false
	}
	f := s.fences[0]
	s.markMu.Unlock()
	if f.err == nil {
		if p != block && !f.Poll(p == spin) {
			return false
		}
		f.err = f.Wait()
	}
	s.markMu.Lock()
	s.fences = slices.Delete(s.fences, 0, 1)
	s.markMu.Unlock()
	mu.Lock()
	defer mu.Unlock()
	s.pass(f.seq, f.err)
	return true
}

// pass notes that the work of the tasks up to seq is over, with the fence's error.
func (s *Stream) pass(seq uint64, err error) {
	if err != nil {
		// A fence cannot tell which task failed, so all share one failure.
		shared := &failure{err: err}
		for _, t := range s.tasks[s.passed.Load()-s.retired : seq-s.retired] {
			if t.failure == nil {
				t.failure = shared
			}
		}
	}
	s.passed.Store(seq)
	s.retire()
}

// retire ends the tasks whose work is over. One that came after a task of another
// stream must wait to hear how that ended.
func (s *Stream) retire() {
	for s.retired < s.passed.Load() {
		t := s.tasks[0]
		for t.extras != nil && len(t.foreign) > 0 {
			before := t.foreign[0]
			if !before.isDone() {
				if !slices.Contains(before.extra().stalled, s) {
					before.stalled = append(before.stalled, s)
				}
				before.want()
				return
			}
			t.foreign = t.foreign[1:]
		}
		if s.tasks[0] = nil; len(s.tasks) == 1 {
			s.tasks = s.tasks[:0]
		} else {
			s.tasks = s.tasks[1:]
		}
		s.retired++
		t.finish()
	}
}

// want has a goroutine watch the stream until the issued task seq has ended.
func (s *Stream) want(seq uint64) {
	s.wanted = max(s.wanted, seq)
	if s.watching || s.passed.Load() >= s.wanted {
		return
	}
	s.watching = true
	s.users++
	go func() {
		mu.Lock()
		defer mu.Unlock()
		for seq := s.wanted; s.passed.Load() < seq; seq = s.wanted {
			mu.Unlock()
			s.settleMu.Lock()
			if s.passed.Load() < seq {
				s.mark(seq)
				s.passFence(block)
			}
			s.settleMu.Unlock()
			mu.Lock()
		}
		s.watching = false
		s.release()
	}()
}
