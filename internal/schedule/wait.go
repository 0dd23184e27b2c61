package schedule

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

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
		return Succeeded()
	}
	return &Task{rareFields: &rareFields{parts: parts}}
}

// isJoin is safe without mu, as a task with no stream never gets other rareFields.
func (t *Task) isJoin() bool { return t.stream == nil && t.rareFields != nil }

// leaves returns the tasks that t stands for, none of which is a join.
func (t *Task) leaves() []*Task {
	if t.isJoin() {
		return t.parts
	}
	return []*Task{t}
}

func (t *Task) allDone() bool {
	return !slices.ContainsFunc(t.leaves(), func(part *Task) bool { return !part.isDone() })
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
	reported := map[*failure]bool{}
	for _, part := range t.parts {
		if part.failure != nil && !reported[part.failure] {
			reported[part.failure] = true
			errs = append(errs, part.result())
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

// await waits for a task that is not a join. Waking another goroutine costs more than a
// small kernel, so the caller's does all that it can: it may block only if ctx cannot end.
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
		// A driver may block even a launch, but not with so few ahead of it.
		if patience == block || t.seq-t.stream.passed.Load() <= fenceInterval {
			t.stream.issueUpToLocked(t.seq, patience == block)
		}
		mu.Unlock()
	}
	start := time.Since(epoch)
	for polls := 1; t.state.Load() == issued; polls++ {
		t.stream.catchUp(t.seq, patience)
		if t.isDone() {
			return nil
		}
		waited := time.Since(epoch) - start
		executorSpins := waited >= time.Duration(polls)*minSpin
		if !executorSpins || waited > maxSpin || ctx.Err() != nil {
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
			part.stream.catchUp(part.seq, poll)
		}
		if !part.isDone() {
			return false
		}
	}
	return true
}

var closedChannel = make(chan struct{})

func init() { close(closedChannel) }

// Done returns a channel that is closed when the task has ended.
func (t *Task) Done() <-chan struct{} {
	mu.Lock()
	defer mu.Unlock()
	if t.allDone() {
		return closedChannel
	}
	if t.rareLocked().ended == nil {
		t.ended = make(chan struct{})
		if t.isJoin() {
			go func() {
				_ = t.Finish(context.Background())
				close(t.ended)
			}()
		} else {
			t.watchLocked()
		}
	}
	return t.ended
}

// watchLocked makes sure that the task's end is noticed even if nobody polls for it.
func (t *Task) watchLocked() {
	t.watched = true
	if t.state.Load() == issued {
		t.stream.watchLocked(t.seq)
	}
}

// Span is when a timed task ran. It is valid once the task has ended.
func (t *Task) Span() (op.Span, bool) {
	if len(t.work.Spans) == 0 {
		return op.Span{}, false
	}
	return t.work.Spans[0], true
}

// Pending is a set of tasks that may not have ended. The zero value is empty.
type Pending struct{ tasks []*Task }

func (p *Pending) join() *Task {
	mu.Lock()
	defer mu.Unlock()
	return Join(p.tasks...)
}

// Busy reports whether any of the tasks has not ended.
func (p *Pending) Busy() bool { return !p.join().Ready() }

// Wait waits for the tasks so far. Their errors stay with their own futures.
func (p *Pending) Wait(ctx context.Context) error { return p.join().Finish(ctx) }
