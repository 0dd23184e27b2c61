package schedule

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

// Stream is a queue of an executor, with the tasks that are ready for it.
type Stream struct {
	Scheduler *Scheduler
	// Queue is for Native alone; all else goes through the stream.
	Queue op.Queue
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
	// burst rises with each submission that comes just after the one before, which
	// was at lastSubmit, and falls with each that does not.
	burst      int
	lastSubmit time.Duration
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

var errStreamClosed = fmt.Errorf("%w stream", op.ErrClosed)

// NewStream opens another stream.
func (d *Scheduler) NewStream() (s *Stream, err error) {
	err = d.Call(func() error {
		q, err := d.Executor.NewQueue()
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		s = &Stream{Scheduler: d, Queue: q, id: d.lastStream, awaited: map[*Stream]uint64{}}
		d.streams, d.lastStream = append(d.streams, s), d.lastStream+1
		return nil
	})
	return s, err
}

// Close refuses new work and waits for the stream's own.
func (s *Stream) Close() (err error) {
	s.closeOnce.Do(func() {
		d := s.Scheduler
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
	s.Scheduler.notify()
}

func (s *Stream) last() uint64 { return s.retired + uint64(len(s.tasks)) }

func (s *Stream) enqueue(t *Task) {
	s.tasks = append(s.tasks, t)
	t.seq = s.last()
	t.state.Store(queued)
}
