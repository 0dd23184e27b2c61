// Package schedule decides when work may run. It orders tasks by the bytes that they
// touch, hands them to an executor's queues, and keeps track of how they end and of
// how long memory must live. It does so once for all devices, local and remote.
//
// Invariants:
//   - One mutex, mu, guards the bookkeeping of all devices, because a Go slice or a
//     copy can order work on any two of them. It is never held during a call to an
//     executor or to a user's function.
//   - A task ends only after all tasks that it depends on, even if it has failed.
//     So it is enough to remember the last writer of a byte and the readers since.
//   - A byte is spoiled if its last writer has failed.
//
// It imports packages executor, hazard and ir.
package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
)

var mu sync.Mutex

// MaxUnfinished is how many unfinished tasks a device has before it holds back
// whoever submits more.
const MaxUnfinished = 1 << 14

// Scheduler orders the work of one executor.
type Scheduler struct {
	Executor op.Executor
	// Default is the device's default stream.
	Default *Stream

	closed    atomic.Bool
	closeOnce sync.Once
	trace     atomic.Pointer[Trace]
	// stamp is the Stamp of the latest batch.
	stamp uint64

	streams    []*Stream
	lastStream int
	// loose holds unfinished tasks that are on no stream's list. With the last task
	// of each stream they come after all that is unfinished.
	loose map[*Task]struct{}
	// barrier is the last task that all later ones wait for.
	barrier *Task
	// unfinished counts tasks, and calls the direct calls to the executor.
	unfinished, calls int
	// waiting holds the conditions that goroutines wait for on progress.
	waiting  []*func() bool
	progress sync.Cond

	failures   []*failure
	bytesInUse int64
	// freeing holds the tasks that will free closed memory.
	freeing []*Task
	globals map[op.BufferID]*Allocation
}

// New returns a device that owns x.
func New(x op.Executor) (*Scheduler, error) {
	d := &Scheduler{Executor: x, loose: map[*Task]struct{}{}, globals: map[op.BufferID]*Allocation{}}
	d.progress.L = &mu
	var err error
	if d.Default, err = d.NewStream(); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return d, nil
}

var errDeviceClosed = fmt.Errorf("%w device", op.ErrClosed)

// Closed reports whether Close has been called.
func (d *Scheduler) Closed() bool { return d.closed.Load() }

// Call runs fn, which may use the executor, unless the device is closed.
func (d *Scheduler) Call(fn func() error) error {
	mu.Lock()
	if d.Closed() {
		mu.Unlock()
		return errDeviceClosed
	}
	d.calls++
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		d.calls--
		d.notify()
	}()
	return fn()
}

// Stats returns the device's counters.
func (d *Scheduler) Stats() op.Stats {
	s := d.Executor.Stats()
	mu.Lock()
	defer mu.Unlock()
	s.Streams, s.BytesInUse = int64(len(d.streams)), s.BytesInUse+d.bytesInUse
	return s
}

// frontier visits tasks that all the device's unfinished work comes before.
func (d *Scheduler) frontier(visit func(*Task)) {
	for t := range d.loose {
		visit(t)
	}
	for _, s := range d.streams {
		if len(s.tasks) > 0 {
			visit(s.tasks[len(s.tasks)-1])
		}
	}
}

// Sync waits for all work submitted so far, and returns the first error that
// nobody has seen.
func (d *Scheduler) Sync(ctx context.Context) error {
	if err := d.CheckWait(ctx); err != nil {
		return err
	}
	if d.Closed() {
		return errDeviceClosed
	}
	var room [4]*Task
	tasks := room[:0]
	mu.Lock()
	d.frontier(func(t *Task) { tasks = append(tasks, t) })
	mu.Unlock()
	for _, t := range tasks {
		if err := t.await(ctx); err != nil {
			return err
		}
	}
	return d.unseen()
}

// makeRoom drops the stale elements of a list that is about to grow, at a cost
// that is constant for each append.
func makeRoom[T any](list []T, stale func(T) bool) []T {
	if len(list) < cap(list) {
		return list
	}
	list = slices.DeleteFunc(list, stale)
	return slices.Grow(list, len(list))
}

// await waits, with mu held, until enough tasks or calls have ended.
func (d *Scheduler) await(enough func() bool) {
	d.waiting = append(d.waiting, &enough)
	for _, s := range d.streams {
		s.want(s.issued.Load())
	}
	for !enough() {
		d.progress.Wait()
	}
	d.waiting = slices.DeleteFunc(d.waiting, func(other *func() bool) bool { return other == &enough })
}

func (d *Scheduler) notify() {
	if slices.ContainsFunc(d.waiting, func(enough *func() bool) bool { return (*enough)() }) {
		d.progress.Broadcast()
	}
}

// Close refuses new work, waits for the rest, frees everything, and returns the
// first error that nobody has seen. Later calls return nil.
func (d *Scheduler) Close() (err error) {
	d.closeOnce.Do(func() {
		mu.Lock()
		d.closed.Store(true)
		d.await(func() bool { return d.unfinished == 0 && d.calls == 0 })
		streams := slices.Clone(d.streams)
		d.bytesInUse = 0
		mu.Unlock()
		var errs []error
		for _, s := range streams {
			errs = append(errs, s.Close())
		}
		closing := errors.Join(append(errs, d.Executor.Close())...)
		if err = d.unseen(); err == nil {
			err = closing
		}
	})
	return err
}

// hostKey holds, in the context of a task on the host, the devices that wait for it.
type hostKey struct{}

// CheckWait refuses a wait that could never end: one that a task on the host makes
// for the device that is waiting for it.
func (d *Scheduler) CheckWait(ctx context.Context) error {
	if held, _ := ctx.Value(hostKey{}).([]*Scheduler); slices.Contains(held, d) {
		return errors.New("kernflow: a Host step cannot wait for its own device, or one whose memory it uses: use Download before it and Upload after it")
	}
	return nil
}
