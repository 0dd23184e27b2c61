package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/job"
)

// MaxRuns limits one submission.
const MaxRuns = 100_000

// Run is a job with other values and inputs.
type Run struct {
	// Name is that of the folder for its outputs: one element of a path, which does
	// not start with a dot.
	Name string
	// Set is as for [job.Job.Set], and Load as for [job.Job.WithInput], by buffer.
	Set  []string
	Load map[string]string
}

// Options steers a submission.
type Options struct {
	// Filter chooses among the devices that can run the job.
	Filter Filter
	// Timeout, unless it is 0, fails a run that spends longer on its device.
	Timeout time.Duration
	// Progress, if set, is called after each result and once a second, by one
	// goroutine at a time.
	Progress func(Progress)
}

// Progress is how far a submission has come.
type Progress struct {
	Submission
	// Waiting describes the worker that is needed, for as long as there is none.
	Waiting string
}

// Outcome is how a run ended.
type Outcome struct {
	Name string `json:"name"`
	// Error is the message of a run that failed.
	Error string `json:"error,omitempty"`
	// Kept says that its folder already had the outputs.
	Kept bool `json:"kept"`
	// Host and Device ran it, in Seconds that include any compiling.
	Host    string  `json:"host"`
	Device  string  `json:"device"`
	Seconds float64 `json:"seconds"`
}

func outcomeOf(name string, r *result, kept bool) Outcome {
	return Outcome{name, r.Error, kept, r.Host, r.Device, r.Seconds}
}

// Submit checks the runs, has the cluster make them, and puts the outputs of each in
// a folder of dir. It returns their outcomes in order. A run that fails is no error
// of Submit's, and does not stop the others.
//
// A run is known by the contents of its job, inputs and values, and by the filter.
// So Submit runs only what the hub has no result for, or a failure, and fetches only
// what dir lacks. It waits for workers, and for a hub that is away. ctx ends the
// wait, not the runs: see [Client.Cancel].
func (c *Client) Submit(ctx context.Context, j *job.Job, runs []Run, dir string, opts Options) ([]Outcome, error) {
	if err := checkNames(runs); err != nil {
		return nil, err
	}
	p, err := pack(j, opts)
	if err != nil {
		return nil, err
	}
	tasks, ids, names := make([]*task, len(runs)), make([]string, len(runs)), make([]string, len(runs))
	err = inParallel(ctx, len(runs), func(i int) (err error) {
		if tasks[i], err = p.task(runs[i]); err != nil {
			return fmt.Errorf("kernflow: %s: %w", runs[i].Name, unprefixed{err})
		}
		ids[i], names[i] = identify(tasks[i].id(), p.filter), runs[i].Name
		return nil
	})
	if err != nil {
		return nil, err
	}
	id := identify(slices.Sorted(slices.Values(ids)))[:12]
	out, err := openFolder(c, dir, identify(ids, names)[:12])
	if err != nil {
		return nil, err
	}
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	finished := func() bool { return errors.Is(context.Cause(ctx), errFinished) }
	defer func() { out.close(finished()) }()
	s := &submitter{out: out, runs: runs, outcomes: make([]Outcome, len(runs))}
	wanted, err := s.missing(ctx, ids)
	if err != nil {
		return nil, err
	}

	t := c.newTracker(p, id, func(now Progress) {
		if opts.Progress != nil {
			opts.Progress(now)
		}
		if now.Done+now.Failed == now.Runs {
			finish(errFinished)
		}
	})
	for i, id := range ids {
		if places := wanted[id]; len(places) > 0 && places[0] == i {
			t.add(id, tasks[i], func(ctx context.Context, r *result) error { return s.deliver(ctx, id, places, r) })
		}
	}
	t.update(func() {
		t.record.Runs = len(slices.Compact(slices.Sorted(slices.Values(ids))))
		t.record.Done = t.record.Runs - len(wanted)
	})
	if err := t.follow(ctx); !finished() {
		return nil, err
	}
	return s.outcomes, nil
}

var errFinished = errors.New("kernflow: the submission has finished")

// unprefixed is an error inside another's message.
type unprefixed struct{ error }

func (e unprefixed) Error() string { return strings.TrimPrefix(e.error.Error(), "kernflow: ") }
func (e unprefixed) Unwrap() error { return e.error }

// A submitter puts the results of runs in their folders.
type submitter struct {
	out      *folder
	runs     []Run
	outcomes []Outcome
}

// missing returns, by ID, the indices of the runs whose folders are not complete.
func (s *submitter) missing(ctx context.Context, ids []string) (map[string][]int, error) {
	err := inParallel(ctx, len(ids), func(i int) error {
		if r := s.out.holds(s.runs[i].Name, ids[i]); r != nil {
			s.outcomes[i] = outcomeOf(s.runs[i].Name, r, true)
		}
		return nil
	})
	wanted := map[string][]int{}
	for i, id := range ids {
		if !s.outcomes[i].Kept {
			wanted[id] = append(wanted[id], i)
		}
	}
	return wanted, err
}

func (s *submitter) deliver(ctx context.Context, id string, places []int, r *result) error {
	for _, i := range places {
		name := s.runs[i].Name
		if s.outcomes[i] = outcomeOf(name, r, false); r.Error == "" {
			if err := s.out.write(ctx, name, id, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func inParallel(ctx context.Context, n int, fn func(i int) error) error {
	g, running := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < n && running.Err() == nil; i++ {
		g.Go(func() error { return fn(i) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
