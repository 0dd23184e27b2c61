package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/kernflow/kernflow/job"
)

// Trials spreads the trials of a search over a cluster. Trials[tune.Candidate,
// tune.Trial] is a tune.Evaluator.
type Trials[C ~map[string]string, T any] struct {
	tracker *tracker
	base    *task
	crashed func(C, string) T
	count   atomic.Int64

	stop context.CancelCauseFunc
	// ended is closed when the tracker has stopped, with err.
	ended chan struct{}
	err   error
}

// NewTrials starts a search on the devices that opts.Filter takes, which should be of
// one model. crashed makes the trial of a candidate that brings down its process or
// runs out of time. Close the result.
func NewTrials[C ~map[string]string, T any](c *Client, j *job.Job, opts Options, crashed func(candidate C, reason string) T) (*Trials[C, T], error) {
	p, err := pack(j, opts)
	if err != nil {
		return nil, err
	}
	base, err := p.task(Run{})
	if err != nil {
		return nil, err
	}
	// Times are never taken from an earlier search: that is for its journal to decide.
	base.Search = identify(rand.Text())[:12]
	ctx, stop := context.WithCancelCause(context.Background())
	t := &Trials[C, T]{tracker: c.newTracker(p, base.Search, opts.Progress), base: base, crashed: crashed, stop: stop, ended: make(chan struct{})}
	go func() {
		t.err = t.tracker.follow(ctx)
		close(t.ended)
	}()
	return t, nil
}

// Evaluate has a worker try a candidate. It is safe from any goroutine.
func (t *Trials[C, T]) Evaluate(ctx context.Context, candidate C) (trial T, err error) {
	order := *t.base
	order.Candidate = maps.Clone(candidate)
	results := make(chan *result, 1)
	t.tracker.add(identify(order.id(), t.count.Add(1)), &order, func(_ context.Context, r *result) error {
		results <- r
		return nil
	})
	select {
	case <-ctx.Done():
		return trial, ctx.Err()
	case <-t.ended:
		return trial, t.err
	case r := <-results:
		switch {
		case r.Crashed:
			return t.crashed(candidate, r.Error), nil
		case r.Error != "":
			return trial, fmt.Errorf("kernflow: on %s: %s", r.Host, r.Error)
		}
		err = json.Unmarshal(r.Trial, &trial)
		return trial, err
	}
}

// Close cancels the trials that have not ended.
func (t *Trials[C, T]) Close() error {
	t.stop(errFinished)
	<-t.ended
	if s := t.tracker.snapshot(); s.Done+s.Failed == s.Runs || errors.Is(t.err, ErrCancelled) {
		return nil
	}
	return within(context.Background(), attemptTime, func(ctx context.Context) error { return t.tracker.client.withdraw(ctx, t.base.Search) })
}
