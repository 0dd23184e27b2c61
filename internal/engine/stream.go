package engine

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
)

// Stream is a queue of an executor, with the tasks that are ready for it.
type Stream struct {
	Device *Device
	// Queue is for Native alone; all else goes through the stream.
	Queue executor.Queue
	id    int

	// tasks holds, in order, the tasks after the first retired. Those up to issued
	// have been given to the queue, and those up to passed are behind a fence that
	// has been waited for.
	tasks          []*Task
	retired        uint64
	issued, passed atomic.Uint64
	// wanted is the last task whose end the watcher waits for.
	wanted                     uint64
	draining, kicked, watching bool
	// heavy says that the last task issued was a graph.
	heavy bool
	// awaited holds, for other streams, the last task that the queue waits for.
	awaited map[*Stream]uint64
	// unfinished counts tasks submitted here, and users those who need the queue open.
	unfinished, users int
	closed            bool
	closeOnce         sync.Once
	spare             []Task

	// markMu guards fences and marked. Whoever holds settleMu may use the first fence.
	markMu, settleMu sync.Mutex
	fences           []fence
	marked           uint64
}

var errStreamClosed = fmt.Errorf("%w stream", ir.ErrClosed)

// NewStream opens another stream.
func (d *Device) NewStream() (s *Stream, err error) {
	err = d.Call(func() error {
		q, err := d.Executor.NewQueue()
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		s = &Stream{Device: d, Queue: q, id: d.lastStream, awaited: map[*Stream]uint64{}}
		d.streams, d.lastStream = append(d.streams, s), d.lastStream+1
		return nil
	})
	return s, err
}

// Close refuses new work and waits for the stream's own.
func (s *Stream) Close() (err error) {
	s.closeOnce.Do(func() {
		d := s.Device
		mu.Lock()
		s.closed = true
		d.await(func() bool { return s.unfinished == 0 && s.users == 0 })
		mu.Unlock()
		s.settleMu.Lock()
		for s.passFence(block) {
		}
		s.settleMu.Unlock()
		err = s.Queue.Close()
		mu.Lock()
		defer mu.Unlock()
		d.streams = slices.DeleteFunc(d.streams, func(other *Stream) bool { return other == s })
		for _, other := range d.streams {
			delete(other.awaited, s)
		}
	})
	return err
}

func (s *Stream) release() {
	s.users--
	s.Device.notify()
}

func (s *Stream) last() uint64 { return s.retired + uint64(len(s.tasks)) }

func (s *Stream) enqueue(t *Task) {
	s.tasks = append(s.tasks, t)
	t.seq = s.last()
	t.state.Store(queued)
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
	for next := s.issued.Load() + 1; next <= min(seq, s.last()); next++ {
		t := s.tasks[next-s.retired-1]
		if t.work.Blocks && !mayBlock {
			break
		}
		s.issue(t)
	}
	s.draining = false
	s.release()
	if len(s.Device.waiting) > 0 {
		s.want(s.issued.Load())
	}
	s.kick()
}

func (s *Stream) issue(t *Task) {
	t.inherit()
	t.started = true
	failed, others, heavy := t.failure != nil, s.othersBefore(t), t.work.Graph != nil
	mu.Unlock()
	if s.heavy || t.seq%fenceInterval == 0 {
		if s.mark(t.seq-1) > maxIdleFences {
			s.settle(t.seq-1, poll)
		}
	}
	s.heavy = heavy
	var err error
	for _, other := range others {
		// Without a fence here, t could end only after the other stream's later work.
		if other.mark(other.issued.Load()); err == nil {
			err = s.Queue.After(other.Queue)
		}
	}
	if err == nil && !failed {
		err = s.Queue.Submit(&t.work)
	}
	mu.Lock()
	for _, other := range others {
		other.release()
	}
	t.fail(err)
	t.state.Store(issued)
	s.issued.Store(t.seq)
	if t.extras != nil {
		for _, follower := range t.followers {
			follower.unblock()
		}
		t.followers = nil
	}
	if t.wanted || len(s.Device.waiting) > 0 && t.work.Blocks {
		// A fence right here keeps later tasks out of the wait.
		mu.Unlock()
		s.settle(t.seq, poll)
		s.mark(t.seq)
		mu.Lock()
		s.want(t.seq)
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
