package schedule

import (
	"context"
	"slices"
)

// Pending is a set of tasks that may not have ended. The zero value is empty.
type Pending struct{ tasks []*Task }

func (p *Pending) add(t *Task) {
	p.tasks = appendNew(makeRoom(p.tasks, func(t *Task) bool {
		return !slices.ContainsFunc(t.leaves(), func(part *Task) bool { return !part.isDone() })
	}), t)
}

func (p *Pending) all() *Task {
	mu.Lock()
	defer mu.Unlock()
	return Join(p.tasks...)
}

// Busy reports whether any of the tasks has not ended.
func (p *Pending) Busy() bool { return !p.all().Ready() }

// Wait waits for the tasks so far. Their errors stay with their own futures.
func (p *Pending) Wait(ctx context.Context) error { return p.all().Finish(ctx) }
