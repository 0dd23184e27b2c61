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
	coordinator *coordinator
	base        *runSpec
	crashed     func(C, string) T
	count       atomic.Int64

	stop context.CancelCauseFunc
	// ended is done when the coordinator has stopped, and its cause says why.
	ended context.Context
}

// NewTrials starts a search on the devices that opts.Filter takes, which should be of
// one model. crashed makes the trial of a candidate that brings down its process or
// runs out of time. Close the result.
func NewTrials[C ~map[string]string, T any](
	c *Client, j *job.Job, opts Options, crashed func(candidate C, reason string) T,
) (*Trials[C, T], error) {
	p, err := pack(j, opts)
	if err != nil {
		return nil, err
	}
	base, err := p.specOf(Run{})
	if err != nil {
		return nil, err
	}
	// Times are never taken from an earlier search: that is for its journal to decide.
	base.Search = identify(rand.Text())[:12]
	ctx, stop := context.WithCancelCause(context.Background())
	ended, end := context.WithCancelCause(context.Background())
	co := c.newCoordinator(p, base.Search, opts.Progress)
	go func() { end(co.follow(ctx)) }()
	return &Trials[C, T]{coordinator: co, base: base, crashed: crashed, stop: stop, ended: ended}, nil
}

// Evaluate has a worker try a candidate. It is safe from any goroutine.
func (t *Trials[C, T]) Evaluate(ctx context.Context, candidate C) (trial T, err error) {
	spec := *t.base
	spec.Candidate = maps.Clone(candidate)
	results := make(chan *result, 1)
	t.coordinator.add(identify(spec.id(), t.count.Add(1)), &spec, func(_ context.Context, r *result) error {
		results <- r
		return nil
	})
	select {
	case <-ctx.Done():
		return trial, ctx.Err()
	case <-t.ended.Done():
		return trial, context.Cause(t.ended)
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
	<-t.ended.Done()
	last := t.coordinator.snapshot()
	if last.ended() == last.Runs || errors.Is(context.Cause(t.ended), ErrCancelled) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return t.coordinator.client.withdraw(ctx, last.ID)
}
