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

// Hold returns an allocation of no bytes that calls free once it is closed and
// its users have ended, unless the device is closed first.
func (d *Scheduler) Hold(free func()) *Allocation {
	return &Allocation{Scheduler: d, free: free, hazards: hazard.Tracker[*Task]{Stale: isStale}}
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
		s.catchUp(s.issued.Load(), spin)
	}
	// Cleanups run in no fixed order, so only those of a second collection prove that
	// all of the first have started.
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
		a.ID, a.Bytes = g.Buffer, g.Bytes
		a.SetName(g.Name)
		d.globals[g.Buffer] = a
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

// Err reports whether the allocation is closed.
func (a *Allocation) Err() error {
	mu.Lock()
	defer mu.Unlock()
	return a.errLocked()
}

func (a *Allocation) errLocked() error {
	if a.Scheduler.Closed() {
		return errDeviceClosed
	}
	if a.closed {
		return fmt.Errorf("%w: %s is used after its Close", op.ErrClosed, a.Name())
	}
	return nil
}

// Close refuses new uses, and frees the allocation once the earlier ones have
// ended. If they have, it frees it before it returns.
func (a *Allocation) Close() { a.close(true) }

// CloseLater is Close for the garbage collector, whose other cleanups must not be
// held up by a free that waits for the device.
func (a *Allocation) CloseLater() { a.close(false) }

func (a *Allocation) close(mayRunHere bool) {
	d := a.Scheduler
	mu.Lock()
	if a.closed || a.free == nil || d.Closed() {
		mu.Unlock()
		return
	}
	// The byte past the end stands for the uses of no bytes.
	var users []*Task
	a.hazards.Conflicts(0, a.Bytes+1, true, func(c hazard.Conflict[*Task]) { users = append(users, c.User) })
	a.closed = true
	a.hazards = hazard.Tracker[*Task]{}
	d.bytesInUse -= a.Bytes
	d.freeAfterAndUnlock(users, a.free, mayRunHere)
}

// Afterwards calls free once t has ended, however it ends, unless the device is
// closed first. Sync waits for that too.
func (d *Scheduler) Afterwards(t *Task, free func()) {
	mu.Lock()
	if d.Closed() {
		mu.Unlock()
		return
	}
	d.freeAfterAndUnlock(t.leaves(), free, true)
}

// freeAfterAndUnlock makes a host task that calls free once users have ended.
func (d *Scheduler) freeAfterAndUnlock(users []*Task, free func(), mayRunHere bool) {
	run := func(context.Context) error { free(); return nil }
	t := d.Default.newTaskLocked(&Request{Name: "Close", Run: run}, nil)
	for _, user := range users {
		t.followLocked(user, needsEnd)
	}
	d.freeing = append(makeRoom(d.freeing, (*Task).isDone), t)
	if mayRunHere && t.canStartLocked() {
		t.runHereAndUnlock()
		return
	}
	t.startLocked()
	mu.Unlock()
}
