package schedule

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// A fence follows the task seq. If it could not be made, it has only err.
type fence struct {
	op.Fence
	seq uint64
	err error
}

const (
	// Most futures are never waited for, so a stream gets a fence only when somebody
	// waits, after a graph, and once in this many tasks.
	fenceInterval = 256
	// A stream looks at its oldest fences once it has more than this many.
	maxUnpolledFences = 8
	// With more tasks running than this, a stream will not be idle in a moment.
	maxNearlyIdle = 4
)

// ensureFence makes sure that a fence follows the issued task seq, and returns how
// many fences the stream has.
func (s *Stream) ensureFence(seq uint64) int {
	s.fencesMu.Lock()
	defer s.fencesMu.Unlock()
	if s.fenced.Load() < seq {
		// The count comes first, because more may be issued while the fence is made.
		f := fence{seq: s.issued.Load()}
		f.Fence, f.err = s.Queue.Mark()
		s.fences = append(s.fences, f)
		s.fenced.Store(f.seq)
	}
	return len(s.fences)
}

// patience says how long to wait for a fence.
type patience uint8

const (
	poll  patience = iota // not at all
	spin                  // for as long as the executor thinks a busy wait worth it
	block                 // until it has passed
)

// catchUp retires the tasks up to the issued task seq, as far as it can with this
// much patience. It gives way to any goroutine that is already at it.
func (s *Stream) catchUp(seq uint64, p patience) {
	for progressed := true; progressed && s.passed.Load() < seq; {
		if !s.passMu.TryLock() {
			return
		}
		idler, canIdle := s.Queue.(op.Idler)
		nearlyIdle := s.passed.Load()+maxNearlyIdle >= s.issued.Load()
		if canIdle && p != poll && nearlyIdle && s.fenced.Load() < seq {
			idler.AwaitIdle()
		}
		s.ensureFence(seq)
		progressed = s.passFence(p)
		s.passMu.Unlock()
	}
}

// passFence retires the tasks before the oldest fence, and reports whether it could.
// It needs passMu.
func (s *Stream) passFence(p patience) bool {
	s.fencesMu.Lock()
	if len(s.fences) == 0 {
		s.fencesMu.Unlock()
		return false
	}
	f := s.fences[0]
	s.fencesMu.Unlock()
	if f.err == nil {
		if p != block && !f.Poll(p == spin) {
			return false
		}
		f.err = f.Wait()
	}
	s.fencesMu.Lock()
	s.fences = slices.Delete(s.fences, 0, 1)
	s.fencesMu.Unlock()

	mu.Lock()
	defer mu.Unlock()
	if f.err != nil {
		// A fence cannot tell which task failed, so all share one failure.
		shared := &failure{err: f.err}
		for _, t := range s.tasks[s.passed.Load()-s.retired : f.seq-s.retired] {
			t.failure = cmp.Or(t.failure, shared)
		}
	}
	s.passed.Store(f.seq)
	s.retireLocked()
	return true
}

// retireLocked ends, in order, the tasks that have passed. It stalls at one that came
// after a task of another stream, until that has ended and its failure is known.
func (s *Stream) retireLocked() {
	for s.retired < s.passed.Load() {
		t := s.tasks[0]
		for t.rareFields != nil && len(t.onOtherStreams) > 0 {
			before := t.onOtherStreams[0]
			if !before.isDone() {
				if !slices.Contains(before.rareLocked().stalled, s) {
					before.stalled = append(before.stalled, s)
				}
				before.watchLocked()
				return
			}
			t.onOtherStreams = t.onOtherStreams[1:]
		}
		s.tasks[0] = nil
		if len(s.tasks) == 1 {
			s.tasks = s.tasks[:0] // The next task reuses the room.
		} else {
			s.tasks = s.tasks[1:]
		}
		s.retired++
		t.endLocked()
	}
}

// watchLocked has a goroutine pass the stream's fences up to the issued task seq.
func (s *Stream) watchLocked(seq uint64) {
	s.watched = max(s.watched, seq)
	if s.watching || s.passed.Load() >= s.watched {
		return
	}
	s.watching = true
	s.users++
	go func() {
		mu.Lock()
		defer mu.Unlock()
		for s.passed.Load() < s.watched {
			seq := s.watched
			mu.Unlock()
			s.passMu.Lock()
			if s.passed.Load() < seq {
				s.ensureFence(seq)
				s.passFence(block)
			}
			s.passMu.Unlock()
			mu.Lock()
		}
		s.watching = false
		s.releaseLocked()
	}()
}
