package tune

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
)

// Bench is the [Evaluator] of a job on one device. It compiles candidates side by
// side, and runs one at a time.
type Bench struct {
	// Compilers, if set before the first trial, compiles in other processes.
	Compilers *Compilers

	job    *job.Job
	device *kf.Device
	// loaded holds the job's inputs, and never runs.
	loaded    *job.Instance
	reference []reference
	// room limits the candidates that have buffers, which a graph needs to compile.
	room chan struct{}
	// turn is held to run a candidate. Where the device is the processor, compilers
	// would slow that down, so each holds it for reading.
	turn sync.RWMutex
	lost error
}

// NewBench loads the job's data and works out its reference outputs. Close the result.
func NewBench(ctx context.Context, j *job.Job, d *kf.Device) (*Bench, error) {
	loaded, err := j.On(d)
	if err != nil {
		return nil, err
	}
	b := &Bench{job: j, device: d, loaded: loaded}
	if err = loaded.Load(ctx); err == nil {
		b.reference, err = b.takeReference(ctx)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	const memoryShare = 8
	b.room = make(chan struct{}, max(1, min(d.Info().Memory/memoryShare/(d.Stats().BytesInUse+1), 1024)))
	return b, nil
}

// Close frees the job's data.
func (b *Bench) Close() error { return b.loaded.Close() }

// Evaluate compiles a candidate, checks its outputs and times it.
func (b *Bench) Evaluate(ctx context.Context, c Candidate) (Trial, error) {
	variant, err := b.job.Set(c.Assignments()...)
	if err != nil {
		return Trial{}, err
	}
	if b.Compilers != nil {
		if err := b.Compilers.compile(ctx, c); err != nil {
			return Trial{}, err
		}
	}
	if err := b.compiling(func() error { return variant.Build(ctx, b.device) }); err != nil {
		return outcome(c, 0, err)
	}
	b.room <- struct{}{}
	defer func() { <-b.room }()
	var r run
	defer r.close()
	if err := b.compiling(func() error { return r.prepare(ctx, b, variant) }); err != nil {
		return outcome(c, 0, err)
	}
	b.turn.Lock()
	defer b.turn.Unlock()
	if b.lost != nil {
		return Trial{}, b.lost
	}
	elapsed, err := b.measure(ctx, &r)
	if errors.Is(err, kf.ErrDeviceLost) {
		b.lost = fmt.Errorf("%w, in the trial of %s", err, c)
		return Trial{Candidate: c, Status: Crashed, Reason: reason(err)}, b.lost
	}
	return outcome(c, elapsed, err)
}

// compiling calls build at a time when that disturbs no measurement.
func (b *Bench) compiling(build func() error) error {
	if !b.device.Info().GPU {
		b.turn.RLock()
		defer b.turn.RUnlock()
		return build()
	}
	err := build()
	if errors.Is(err, kf.ErrDeviceLost) {
		// The candidate that is running must get the blame before the search ends.
		b.turn.RLock()
		defer b.turn.RUnlock()
	}
	return err
}

// outcome tells a candidate's own faults from those that end the search.
func outcome(c Candidate, elapsed time.Duration, err error) (Trial, error) {
	t := Trial{Candidate: c}
	if err == nil {
		t.Status, t.Time = Passed, elapsed
		return t, nil
	} else if _, ok := errors.AsType[mismatch](err); ok {
		t.Status = Wrong
	} else if _, ok := errors.AsType[*kf.CompileError](err); ok {
		t.Status = Uncompiled
	} else if _, ok := errors.AsType[*job.Error](err); ok {
		t.Status = Failed
	} else {
		return Trial{}, err
	}
	t.Reason = reason(err)
	return t, nil
}

func reason(err error) string {
	return fmt.Sprintf("%.500s", strings.TrimPrefix(err.Error(), "kernflow: "))
}

// run is a candidate with buffers of its own, since their sizes may depend on it.
type run struct {
	instance     *job.Instance
	reset, steps *kf.Graph
}

func (r *run) prepare(ctx context.Context, b *Bench, variant *job.Job) (err error) {
	if r.instance, err = variant.On(b.device); err != nil {
		return err
	}
	r.reset, r.steps = kf.NewGraph("reset", r.instance.Reset(b.loaded)), kf.NewGraph("trial", r.instance.Steps())
	return r.instance.Locate(ctx, b.device.Build(r.reset, r.steps).Wait(ctx))
}

func (r *run) close() {
	if r.instance != nil {
		r.reset.Close()
		r.steps.Close()
		r.instance.Close()
	}
}

func (b *Bench) measure(ctx context.Context, r *run) (time.Duration, error) {
	if err := b.device.Do(r.reset, r.steps).Wait(ctx); err != nil {
		return 0, r.instance.Locate(ctx, err)
	}
	if err := checkAll(ctx, r.instance, b.reference); err != nil {
		return 0, err
	}
	elapsed, err := shortest(func() (time.Duration, error) {
		if err := b.device.Do(r.reset).Wait(ctx); err != nil {
			return 0, err
		}
		return b.device.Time(ctx, r.steps)
	})
	return elapsed, r.instance.Locate(ctx, err)
}

// shortest times short work more often than long work. Interference only ever adds
// time, so the shortest run is the best estimate.
func shortest(timed func() (time.Duration, error)) (time.Duration, error) {
	const fewest, most, enough, long = 3, 15, 5 * time.Millisecond, time.Second
	var least, total time.Duration
	for n := 0; n < most && total < long && (n < fewest || total < enough); n++ {
		elapsed, err := timed()
		if err != nil {
			return 0, err
		}
		if total += elapsed; n == 0 || elapsed < least {
			least = elapsed
		}
	}
	return least, nil
}
