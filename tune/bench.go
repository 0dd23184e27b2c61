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
	if err := b.build(ctx, variant); err != nil {
		return outcome(c, 0, err)
	}
	b.turn.Lock()
	defer b.turn.Unlock()
	if b.lost != nil {
		return Trial{}, b.lost
	}
	elapsed, err := b.measure(ctx, variant)
	if errors.Is(err, kf.ErrDeviceLost) {
		b.lost = fmt.Errorf("%w, in the trial of %s", err, c)
		return Trial{Candidate: c, Status: Crashed, Reason: reason(err)}, b.lost
	}
	return outcome(c, elapsed, err)
}

func (b *Bench) build(ctx context.Context, variant *job.Job) error {
	if !b.device.Info().GPU {
		b.turn.RLock()
		defer b.turn.RUnlock()
	}
	return variant.Build(ctx, b.device)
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

// measure gives the candidate buffers of its own, since their sizes may depend on it.
func (b *Bench) measure(ctx context.Context, variant *job.Job) (time.Duration, error) {
	in, err := variant.On(b.device)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	reset, steps := kf.NewGraph("reset", in.Reset(b.loaded)), kf.NewGraph("trial", in.Steps())
	defer reset.Close()
	defer steps.Close()
	if err := b.device.Do(reset, steps).Wait(ctx); err != nil {
		return 0, in.Locate(ctx, err)
	}
	if err := checkAll(ctx, in, b.reference); err != nil {
		return 0, err
	}
	elapsed, err := shortest(func() (time.Duration, error) {
		if err := b.device.Do(reset).Wait(ctx); err != nil {
			return 0, err
		}
		return b.device.Time(ctx, steps)
	})
	return elapsed, in.Locate(ctx, err)
}

// shortest times short work more often than long work. Interference only ever adds
// time, so the shortest run is the best estimate.
func shortest(run func() (time.Duration, error)) (time.Duration, error) {
	const fewest, most, enough, long = 3, 15, 5 * time.Millisecond, time.Second
	var least, total time.Duration
	for n := 0; n < most && total < long && (n < fewest || total < enough); n++ {
		elapsed, err := run()
		if err != nil {
			return 0, err
		}
		if total += elapsed; n == 0 || elapsed < least {
			least = elapsed
		}
	}
	return least, nil
}
