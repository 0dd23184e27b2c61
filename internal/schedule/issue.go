package schedule

import (
	"errors"
	"math"
	"runtime"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

const (
	// A caller whose submissions mostly come within burstGap of each other is ahead of
	// the driver. After minBurst of them another goroutine makes the launches, so that
	// the time for each is the longer of the two's, and not their sum.
	minBurst, burstGap = 16, 6 * time.Microsecond
	// maxRun is how many plain launches are issued for one taking of mu.
	maxRun = 64
)

var epoch = time.Now()

// flush issues what has just been submitted, or has another goroutine do so. It is
// called with mu held, and may release it meanwhile.
func (s *Stream) flush(mayBlock bool) {
	if mayBlock || s.passed.Load()+1 >= s.last() {
		s.burst = 0
		s.drain(s.last(), mayBlock)
		return
	}
	now := time.Since(epoch)
	if now-s.lastSubmit < burstGap {
		s.burst = min(s.burst+1, 2*minBurst)
	} else {
		s.burst = max(s.burst-2, 0)
	}
	s.lastSubmit = now
	switch {
	case s.draining || s.kicked:
	case s.burst >= minBurst && runtime.GOMAXPROCS(0) > 1:
		s.kick()
	default:
		s.drain(s.last(), false)
		s.lastSubmit = time.Since(epoch)
	}
}

// kick has another goroutine issue the queued tasks.
func (s *Stream) kick() {
	if s.draining || s.kicked || s.issued.Load() == s.last() {
		return
	}
	s.kicked = true
	go func() {
		mu.Lock()
		defer mu.Unlock()
		s.kicked = false
		s.drain(math.MaxUint64, true)
	}()
}

// drain issues the queued tasks up to seq, unless another goroutine is at it, and
// leaves the rest to another. It is called with mu held, and releases it meanwhile.
func (s *Stream) drain(seq uint64, mayBlock bool) {
	if s.draining {
		return
	}
	s.draining = true
	s.users++
	for s.issued.Load() < min(seq, s.last()) {
		queued := s.tasks[s.issued.Load()-s.retired : min(seq, s.last())-s.retired]
		if queued[0].work.Blocks && !mayBlock {
			break
		}
		s.issue(queued)
	}
	s.draining = false
	s.release()
	if len(s.Scheduler.waiting) > 0 {
		s.want(s.issued.Load())
	}
	s.kick()
}

// plain reports whether t is a quick launch that nothing is waiting on.
func (t *Task) plain() bool {
	return t.extras == nil && t.work.Op != nil && !t.work.Blocks && t.failure == nil && t.seq%fenceInterval != 0
}

// issue gives the queue the first task, and after a plain one any more like it.
func (s *Stream) issue(queued []*Task) {
	var room [maxRun]*Task
	run := room[:0]
	for _, t := range queued[:min(len(queued), maxRun)] {
		if t.inherit(); len(run) > 0 && (!t.plain() || !run[0].plain()) {
			break
		}
		t.started, run = true, append(run, t)
	}
	first := run[0]
	failed, others, heavy := first.failure != nil, s.othersBefore(first), first.work.Graph != nil
	mu.Unlock()
	if (s.heavy || first.seq%fenceInterval == 0) && s.mark(first.seq-1) > maxIdleFences {
		s.settle(first.seq-1, poll)
	}
	s.heavy = heavy
	var err error
	for _, other := range others {
		// Without a fence here, first could end only after the other stream's later work.
		if other.mark(other.issued.Load()); err == nil {
			err = s.Queue.After(other.Queue)
		}
	}
	for i := 0; i < len(run) && err == nil && !failed; i++ {
		run[i].work.Ahead = len(run) - 1 - i
		if err = s.submit(&run[i].work); err != nil {
			run = run[:i+1]
		}
	}
	mu.Lock()
	for _, other := range others {
		other.release()
	}
	s.issuedAll(run, err)
}

// submit tries again if a graph's temporaries find no room, as it has then started
// nothing, and closed buffers may be about to give theirs back.
func (s *Stream) submit(w *op.Work) error {
	err := s.Queue.Submit(w)
	if err != nil && errors.Is(err, op.ErrNoScratch) {
		s.Scheduler.reclaim()
		return s.Queue.Submit(w)
	}
	return err
}

// issuedAll notes that the queue has tasks. err is the last one's.
func (s *Stream) issuedAll(tasks []*Task, err error) {
	last := tasks[len(tasks)-1]
	last.fail(err)
	s.issued.Store(last.seq)
	wanted := len(s.Scheduler.waiting) > 0 && last.work.Blocks
	for _, t := range tasks {
		t.state.Store(issued)
		if wanted = wanted || t.wanted; t.extras != nil {
			for _, follower := range t.followers {
				follower.unblock()
			}
			t.followers = nil
		}
	}
	if wanted {
		// A fence right here keeps later tasks out of the wait.
		mu.Unlock()
		s.mark(last.seq)
		s.settle(last.seq, poll)
		mu.Lock()
		s.want(last.seq)
	}
}

// othersBefore returns, kept open, the streams that the queue must wait for before t.
func (s *Stream) othersBefore(t *Task) (others []*Stream) {
	if t.extras == nil {
		return nil
	}
	for _, before := range t.foreign {
		if other := before.stream; !before.isDone() && s.awaited[other] < before.seq {
			s.awaited[other] = other.issued.Load()
			other.users++
			others = append(others, other)
		}
	}
	return others
}
