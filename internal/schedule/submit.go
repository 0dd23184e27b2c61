package schedule

import (
	"context"
	"errors"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// Request describes a task: Work for the device, or else Run for the host.
type Request struct {
	Name string
	Work op.Work
	Run  func(context.Context) error
	// Err fails the task, which still takes its place in the order.
	Err error

	// Uses is in the order that the task makes them, so a read of what it has
	// itself overwritten inherits nothing.
	Uses []Use
	// After holds tasks to wait for, and Awaits events. Their errors are inherited.
	After           []*Task
	Awaits, Records []*Event
	// Barrier orders the task with all other work of its device.
	hazard.Barrier
	// Aside keeps the task out of that order, and out of traces.
	Aside bool
}

// Batch is requests that take their places in the order with nothing between them.
type Batch struct {
	Requests []Request
	// Stamp, if not 0, dates the values of variables that the requests hold.
	Stamp uint64
	// Holders are told of the batch's task.
	Holders []*Pending
	// Waits says that the caller will wait for the batch whatever happens, and so
	// can do its blocking work.
	Waits bool
	// HoldBack makes the caller wait while the device has too much unfinished work.
	// No context ends that wait.
	HoldBack bool
}

// Submit starts the requests, and returns a task that stands for them all. It returns
// nil, having done nothing, if a batch with a later Stamp came first.
func (s *Stream) Submit(b *Batch) *Task {
	d := s.Scheduler
	if d.Closed() {
		return Failed(errDeviceClosed)
	}
	trace := d.trace.Load()
	var needCompiler []int
	for i := range b.Requests {
		r := &b.Requests[i]
		r.Err = d.prepare(r, trace, false)
		if errors.Is(r.Err, op.ErrNeedsCompiler) {
			r.Err = nil
			needCompiler = append(needCompiler, i)
		}
	}

	mu.Lock()
	if d.unfinished >= MaxUnfinished && b.HoldBack {
		d.waitUntilLocked(func() bool { return d.unfinished < MaxUnfinished*3/4 })
	}
	switch {
	case d.Closed():
		mu.Unlock()
		return Failed(errDeviceClosed)
	case s.closed:
		mu.Unlock()
		return d.refuse(b)
	case b.Stamp != 0 && b.Stamp < d.stamp:
		mu.Unlock()
		return nil
	}
	d.stamp = max(d.stamp, b.Stamp)
	tasks := make([]*Task, 0, 4)
	for i := range b.Requests {
		t := s.newTaskLocked(&b.Requests[i], trace)
		t.orderLocked(&b.Requests[i])
		if len(needCompiler) > 0 && needCompiler[0] == i {
			needCompiler = needCompiler[1:]
			t.compileInBackgroundLocked()
		}
		if b.Waits && len(b.Requests) == 1 && t.onHost() && t.canStartLocked() {
			t.runHereAndUnlock()
			return t
		}
		t.startLocked()
		tasks = append(tasks, t)
	}
	all := Join(tasks...)
	for _, p := range b.Holders {
		p.tasks = appendUnlessLast(makeRoom(p.tasks, (*Task).allDone), all)
	}
	s.issueSubmittedLocked(b.Waits)
	mu.Unlock()
	return all
}

// refuse fails a batch of a closed stream in its place in the order, so that it
// spoils what it should have written.
func (d *Scheduler) refuse(b *Batch) *Task {
	requests := make([]Request, max(len(b.Requests), 1))
	copy(requests, b.Requests)
	for i := range requests {
		requests[i].Err = errStreamClosed
	}
	return d.Default.Submit(&Batch{Requests: requests, Holders: b.Holders})
}

// prepare has the executor prepare a request's work, and returns the request's error.
func (d *Scheduler) prepare(r *Request, trace *Trace, wait bool) error {
	if r.Run != nil || r.Err != nil {
		return r.Err
	}
	if trace != nil && !r.Aside && r.Work.Timing == op.Untimed {
		r.Work.Timing = op.TimeSteps
	}
	return d.Executor.Prepare(&r.Work, wait)
}

func (t *Task) compileInBackgroundLocked() {
	t.blockers++
	go func() {
		err := t.stream.Scheduler.Executor.Prepare(&t.work, true)
		mu.Lock()
		defer mu.Unlock()
		t.failLocked(err)
		t.unblockLocked()
	}()
}
