package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

// The states of a Task. One that runs on the host goes from blocked to done.
const (
	blocked uint32 = iota // waits for other tasks, or for a compiler
	queued                // is on its stream's list
	issued                // has been given to the executor
	done
)

// Task is submitted work, and the future of its result.
type Task struct {
	state atomic.Uint32
	// blockers counts what must happen before the task can start.
	blockers int32
	// started says that it has begun to read its inputs; wanted that something
	// waits for its end; inner that it is a part of another task, which answers for it.
	started, wanted, inner bool

	stream *Stream
	// seq is the task's place in its stream, from 1.
	seq  uint64
	work op.Work
	// sources holds the writers of what the task reads, whose failure it inherits.
	sources []*Task
	room    [2]*Task
	failure *failure
	// inherited says that the failure was another task's.
	inherited bool
	*extras
}

// extras holds what a plain launch on one stream does not need.
type extras struct {
	name string
	run  func(context.Context) error
	// followers wait for the task to be issued, and waiters for its end.
	followers, waiters []*Task
	// foreign holds the tasks on other streams that it comes after.
	foreign []*Task
	// stalled holds the streams that cannot retire their next task before this ends.
	stalled []*Stream
	// others holds the other devices whose memory it touches.
	others []*Scheduler
	// written holds the Go memory that it writes. A failed task spoils that, so it
	// keeps the addresses from being used again.
	written []*byte
	// sightings is the count of them when a task with written was submitted.
	sightings uint64
	trace     *Trace
	ended     chan struct{}
	// parts is set for a task that only stands for others.
	parts []*Task
}

func (t *Task) extra() *extras {
	if t.extras == nil {
		t.extras = new(extras)
	}
	return t.extras
}

func (t *Task) onHost() bool { return t.extras != nil && t.run != nil }

func (t *Task) isDone() bool { return t.state.Load() == done }

// Failed returns a task that has ended with err, which may be nil.
func Failed(err error) *Task {
	t := new(Task)
	t.fail(err)
	t.state.Store(done)
	return t
}

// Join returns a task that stands for all of tasks.
func Join(tasks ...*Task) *Task {
	if len(tasks) == 1 {
		return tasks[0]
	}
	var parts []*Task
	for _, t := range tasks {
		for _, part := range t.leaves() {
			if !part.isDone() || part.failure != nil {
				parts = append(parts, part)
			}
		}
	}
	if parts == nil {
		return Failed(nil)
	}
	return &Task{extras: &extras{parts: parts}}
}

// isJoin is safe without mu, as a task with no stream never changes its extras.
func (t *Task) isJoin() bool { return t.stream == nil && t.extras != nil }

func (t *Task) leaves() []*Task {
	if t.isJoin() {
		return t.parts
	}
	return []*Task{t}
}

// Wait waits for the task to end, and returns its error.
func (t *Task) Wait(ctx context.Context) error {
	if err := t.Finish(ctx); err != nil {
		return err
	}
	if !t.isJoin() {
		return t.result()
	}
	var errs []error
	reported := map[*failure]bool{nil: true}
	for _, part := range t.parts {
		if !reported[part.failure] {
			reported[part.failure], errs = true, append(errs, part.result())
		}
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}

// Finish is Wait without the task's own error, which stays unseen.
func (t *Task) Finish(ctx context.Context) error {
	leaves := t.leaves()
	for _, part := range leaves {
		if part.stream != nil {
			if err := part.stream.Scheduler.CheckWait(ctx); err != nil {
				return err
			}
		}
	}
	// The last usually ends last, so the others then cost nothing.
	for _, part := range slices.Backward(leaves) {
		if err := part.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A waiter polls for up to maxSpin, if each poll spins for at least minSpin.
const minSpin, maxSpin = 100 * time.Microsecond, 20 * time.Millisecond

// await does on the caller's goroutine as much as ctx allows, because waking
// another costs more than a small kernel.
func (t *Task) await(ctx context.Context) error {
	if t.isDone() {
		return nil
	}
	patience := spin
	if ctx.Done() == nil {
		patience = block
	} else if err := ctx.Err(); err != nil {
		return err
	}
	if t.state.Load() == queued {
		mu.Lock()
		// Even a launch may be held back by the driver, but not one of so few.
		if patience == block || t.seq-t.stream.passed.Load() <= fenceInterval {
			t.stream.drain(t.seq, patience == block)
		}
		mu.Unlock()
	}
	// Go on polling for as long as the executor thinks it worth its spin.
	for start, polls := time.Since(epoch), 1; t.state.Load() == issued; polls++ {
		if t.stream.settle(t.seq, patience); t.isDone() {
			return nil
		}
		if waited := time.Since(epoch) - start; waited < time.Duration(polls)*minSpin || waited > maxSpin || ctx.Err() != nil {
			break
		}
		runtime.Gosched()
	}
	if t.isDone() {
		return nil
	}
	select {
	case <-t.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Ready reports whether the task has ended.
func (t *Task) Ready() bool {
	for _, part := range t.leaves() {
		if part.state.Load() == issued {
			part.stream.settle(part.seq, poll)
		}
		if !part.isDone() {
			return false
		}
	}
	return true
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done returns a channel that is closed when the task has ended.
func (t *Task) Done() <-chan struct{} {
	mu.Lock()
	defer mu.Unlock()
	if !slices.ContainsFunc(t.leaves(), func(part *Task) bool { return !part.isDone() }) {
		return closedChannel
	}
	if t.extra().ended == nil {
		t.ended = make(chan struct{})
		if t.isJoin() {
			go func() {
				_ = t.Finish(context.Background())
				close(t.ended)
			}()
		} else {
			t.want()
		}
	}
	return t.ended
}

// want makes sure that the task's end is noticed soon.
func (t *Task) want() {
	if t.wanted = true; t.state.Load() == issued {
		t.stream.want(t.seq)
	}
}

// Span is when a timed task ran. It is valid once the task has ended.
func (t *Task) Span() (op.Span, bool) {
	if len(t.work.Spans) == 0 {
		return op.Span{}, false
	}
	return t.work.Spans[0], true
}

// Detach ends a task's use of Go memory. If the task has not started, replace
// gives it other memory; otherwise Detach waits until it has read its own.
func (t *Task) Detach(replace func()) {
	mu.Lock()
	started := t.started
	if !started {
		replace()
	}
	mu.Unlock()
	if started && t.state.Load() < issued {
		<-t.Done()
	}
}

// unblock takes away one of the things that the task waits for.
func (t *Task) unblock() {
	if t.blockers--; t.blockers > 0 {
		return
	}
	if t.onHost() {
		go t.runOnHost()
		return
	}
	delete(t.stream.Scheduler.loose, t)
	t.stream.enqueue(t)
	t.stream.kick()
}

// runHere runs a host task that waits for nothing on the caller's goroutine. It is
// called with mu held, and releases it.
func (t *Task) runHere() {
	t.stream.Scheduler.loose[t] = struct{}{}
	mu.Unlock()
	t.runOnHost()
}

func (t *Task) runOnHost() {
	mu.Lock()
	t.inherit()
	t.started = true
	run, name, failed := t.run, t.name, t.failure != nil
	held := append([]*Scheduler{t.stream.Scheduler}, t.others...)
	mu.Unlock()
	start, err := time.Now(), fmt.Errorf("kernflow: %s ended its goroutine", name)
	// Deferred, so that the task ends even if run calls runtime.Goexit.
	defer func() {
		end := time.Now()
		mu.Lock()
		defer mu.Unlock()
		if t.trace != nil && !failed {
			t.work.Spans = []op.Span{{Start: start, End: end}}
		}
		t.fail(err)
		t.finish()
	}()
	if !failed {
		err = Protect(name, func() error { return run(context.WithValue(context.Background(), hostKey{}, held)) })
	}
}

// Protect turns a panic in a user's function into an error.
func Protect(name string, fn func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("kernflow: %s panicked: %w\n%s", name, r, debug.Stack())
		default:
			err = fmt.Errorf("kernflow: %s panicked: %v\n%s", name, r, debug.Stack())
		}
	}()
	return fn()
}

// finish ends a task whose work is over.
func (t *Task) finish() {
	s, x := t.stream, t.extras
	t.inherit()
	t.fail(t.work.Err)
	if t.failure != nil {
		t.publish()
	}
	t.sources, t.room = nil, [2]*Task{}
	t.work.Op, t.work.Graph, t.work.Slots, t.work.Transfer, t.work.Prepared = nil, nil, nil, nil, nil
	t.state.Store(done)
	s.unfinished--
	s.Scheduler.forget(t)
	if x == nil {
		return
	}
	for _, d := range x.others {
		d.forget(t)
	}
	if x.trace != nil {
		x.trace.add(t)
	}
	if x.ended != nil {
		close(x.ended)
	}
	for _, waiter := range x.waiters {
		waiter.unblock()
	}
	for _, other := range x.stalled {
		other.retire()
	}
	x.run, x.waiters, x.foreign, x.stalled, x.others, x.trace = nil, nil, nil, nil, nil, nil
	if t.failure == nil {
		x.written = nil
	}
}

func (d *Scheduler) forget(t *Task) {
	if t.seq == 0 {
		delete(d.loose, t)
	}
	d.unfinished--
	d.notify()
}
