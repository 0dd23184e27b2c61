package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// Allocation is memory of a device, or anything else that must outlive the tasks
// that use it.
type Allocation struct {
	Scheduler *Scheduler
	ID        op.BufferID
	Bytes     int64

	name    atomic.Pointer[string]
	hazards hazard.Tracker[*Task]
	closed  bool
	// free is nil for memory that lasts as long as its device.
	free func()
}

func stale(t *Task, wrote bool) bool { return t.isDone() && (!wrote || t.failure == nil) }

// Hold returns an allocation of no bytes that calls free once it is closed and
// its users have ended, unless the device is closed first.
func (d *Scheduler) Hold(free func()) *Allocation {
	return &Allocation{Scheduler: d, free: free, hazards: hazard.Tracker[*Task]{Stale: stale}}
}

// Alloc returns memory with any content.
func (d *Scheduler) Alloc(bytes int64) (a *Allocation, err error) {
	err = d.Call(func() error {
		id, err := d.Executor.Alloc(bytes)
		if errors.Is(err, op.ErrOutOfMemory) && bytes <= d.Executor.Info().Memory {
			d.reclaim()
			id, err = d.Executor.Alloc(bytes)
		}
		if err != nil {
			return err
		}
		a = d.Hold(func() { d.Executor.Free(id) })
		a.ID, a.Bytes = id, bytes
		mu.Lock()
		defer mu.Unlock()
		d.bytesInUse += bytes
		return nil
	})
	return a, err
}

// reclaim gets back the memory of buffers that are closed, or that nobody can reach.
func (d *Scheduler) reclaim() {
	// Finished work that nobody has waited for still refers to its buffers.
	mu.Lock()
	streams := slices.Clone(d.streams)
	mu.Unlock()
	for _, s := range streams {
		s.settle(s.issued.Load(), spin)
	}
	// Cleanups run in no fixed order, but a second round starts after the first.
	for range 2 {
		collected := make(chan struct{})
		runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
		runtime.GC()
		select {
		case <-collected:
		case <-time.After(time.Second):
		}
	}
	mu.Lock()
	freeing := Join(d.freeing...)
	mu.Unlock()
	// What they wait for may in turn be waiting for this caller.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = freeing.Finish(ctx)
}

// Global returns the allocation of a program's variable.
func (d *Scheduler) Global(g *op.Global) *Allocation {
	mu.Lock()
	defer mu.Unlock()
	a := d.globals[g.Buffer]
	if a == nil {
		a = d.Hold(nil)
		a.ID, a.Bytes, d.globals[g.Buffer] = g.Buffer, g.Bytes, a
		a.SetName(g.Name)
	}
	return a
}

// SetName gives the allocation a name for messages and pictures.
func (a *Allocation) SetName(name string) { a.name.Store(&name) }

// Name returns the allocation's name, or else its number.
func (a *Allocation) Name() string {
	if name := a.name.Load(); name != nil {
		return *name
	}
	return fmt.Sprintf("buffer %d", a.ID)
}

// Named reports whether the allocation has been given a name.
func (a *Allocation) Named() bool { return a.name.Load() != nil }

func (a *Allocation) errClosed() error {
	if a.Scheduler.Closed() {
		return errDeviceClosed
	}
	return fmt.Errorf("%w: %s is used after its Close", op.ErrClosed, a.Name())
}

// Err reports whether the allocation is closed.
func (a *Allocation) Err() error {
	mu.Lock()
	defer mu.Unlock()
	if a.closed || a.Scheduler.Closed() {
		return a.errClosed()
	}
	return nil
}

// Close refuses new uses, and frees the allocation once the earlier ones have
// ended. If they have, it frees it before it returns.
func (a *Allocation) Close() { a.close(true) }

// CloseLater is Close for the garbage collector, whose other cleanups must not be
// held up by a free that waits for the device.
func (a *Allocation) CloseLater() { a.close(false) }

func (a *Allocation) close(here bool) {
	d := a.Scheduler
	mu.Lock()
	if a.closed || a.free == nil || d.Closed() {
		mu.Unlock()
		return
	}
	var users []*Task
	a.hazards.Conflicts(0, a.Bytes+1, true, func(c hazard.Conflict[*Task]) { users = append(users, c.User) })
	a.closed, a.hazards = true, hazard.Tracker[*Task]{}
	d.bytesInUse -= a.Bytes
	d.cleanUp(users, a.free, here)
}

// Afterwards calls free once t has ended, however it ends, unless the device is
// closed first. Sync waits for that too.
func (d *Scheduler) Afterwards(t *Task, free func()) {
	mu.Lock()
	if d.Closed() {
		mu.Unlock()
		return
	}
	d.cleanUp(t.leaves(), free, true)
}

// cleanUp is called with mu held, and releases it.
func (d *Scheduler) cleanUp(users []*Task, free func(), here bool) {
	t := d.Default.newTask(&Request{Name: "Close", Run: func(context.Context) error { free(); return nil }}, nil)
	for _, user := range users {
		t.follow(user, false, true)
	}
	d.freeing = append(makeRoom(d.freeing, (*Task).isDone), t)
	if t.blockers > 1 || !here {
		d.Default.start(t)
		mu.Unlock()
		return
	}
	t.runHere()
}
