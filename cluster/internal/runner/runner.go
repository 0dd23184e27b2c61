package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/child"
	"github.com/kernflow/kernflow/job"
)

// benchTime is how long an unused bench keeps its memory on the device.
const benchTime = 30 * time.Second

// Bench tries candidates of one job on one device.
type Bench struct {
	io.Closer
	Try func(context.Context, map[string]string) (trial any, err error)
}

// NewBench makes a Bench.
type NewBench func(context.Context, *job.Job, *kf.Device) (*Bench, error)

// Serve is the work of a child. It returns when the parent has died.
func Serve(newBench NewBench) error {
	parent, err := child.Join(Variable)
	if err != nil {
		return err
	}
	r := &runner{parent: parent, newBench: newBench, devices: map[string]*kf.Device{}}
	r.idle = time.AfterFunc(benchTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.closeBench()
	})
	parent.Serve(r)
	<-parent.Gone
	return os.RemoveAll(parent.Dir)
}

// A runner carries out the parent's orders. The parent calls its exported methods.
type runner struct {
	parent   *child.Parent
	newBench NewBench
	idle     *time.Timer

	mu      sync.Mutex
	devices map[string]*kf.Device
	// job is that of the last order, or jobErr says why it does not parse.
	job    *job.Job
	jobErr error
	// bench serves the trials of search.
	bench  *Bench
	search string
}

// Open opens a device ahead of its first order.
func (r *runner) Open(spec string, _ *struct{}) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.device(spec)
	return err
}

func (r *runner) device(spec string) (d *kf.Device, err error) {
	if r.devices[spec] == nil {
		r.devices[spec], err = kf.Open(context.Background(), spec, kf.WithSharedCache(parentCache{r.parent}))
	}
	return r.devices[spec], err
}

// Do carries out an order, whose failure is part of its outcome.
func (r *runner) Do(order Order, outcome *Outcome) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.idle.Reset(benchTime)
	if err := r.do(context.Background(), order, outcome); err != nil {
		*outcome = failure(err)
	}
	return nil
}

func failure(err error) Outcome {
	_, badJob := errors.AsType[*job.Error](err)
	_, badSource := errors.AsType[*kf.CompileError](err)
	_, badArgument := errors.AsType[*kf.ArgumentError](err)
	jobAtFault := badJob || errors.Is(err, errTooLarge)
	deviceFallsShort := errors.Is(err, kf.ErrOutOfMemory) || errors.Is(err, kf.ErrUnsupported)
	return Outcome{
		Error:     strings.TrimPrefix(err.Error(), "kernflow: "),
		Transient: !jobAtFault || deviceFallsShort,
		// A kernel that failed as it ran may have written anywhere.
		MustExit: !badSource && !badArgument,
		Crashed:  errors.Is(err, kf.ErrDeviceLost),
	}
}

func (r *runner) do(ctx context.Context, order Order, outcome *Outcome) error {
	j, err := r.variant(order)
	if err != nil {
		return err
	}
	d, err := r.device(order.Device)
	if err != nil {
		return err
	}
	if order.Search != r.search {
		r.closeBench()
	}
	if order.Search != "" {
		return r.try(ctx, j, d, order, outcome)
	}
	o := &outputs{dir: r.parent.Dir, room: inlineBytes, limit: order.MaxOutputBytes}
	outcome.Outputs, err = o.close(j.RunTo(ctx, d, o.create))
	return err
}

// variant returns the order's job. It can open no file but those that came with it.
func (r *runner) variant(order Order) (*job.Job, error) {
	if source := order.Job; source != nil {
		r.job, r.jobErr = job.Parse(source.Name, source.Text, func(name string) (fs.File, error) {
			if data, ok := source.Sources[name]; ok {
				return fstest.MapFS{"file": {Data: data}}.Open("file")
			}
			return nil, fs.ErrNotExist
		})
	}
	j, err := r.job, r.jobErr
	paths := map[string]string{}
	for buffer, f := range order.Inputs {
		paths[f.Name] = f.Path
		if err == nil {
			j, err = j.WithInput(buffer, f.Name)
		}
	}
	for name, value := range order.Values {
		if err == nil {
			j, err = j.Set(name + "=" + value)
		}
	}
	if err != nil {
		return nil, err
	}
	return j.WithOpener(func(name string) (fs.File, error) { return os.Open(paths[name]) }), nil
}

func (r *runner) try(ctx context.Context, j *job.Job, d *kf.Device, order Order, outcome *Outcome) (err error) {
	if r.bench == nil {
		if r.bench, err = r.newBench(ctx, j, d); err != nil {
			return err
		}
		r.search = order.Search
	}
	trial, err := r.bench.Try(ctx, order.Candidate)
	if err != nil {
		return err
	}
	outcome.Trial, err = json.Marshal(trial)
	return err
}

func (r *runner) closeBench() {
	if r.bench != nil {
		r.bench.Close()
		r.bench, r.search = nil, ""
	}
}

// parentCache is the child's end of a cacheService.
type parentCache struct{ parent *child.Parent }

func (c parentCache) Get(key string) (data []byte, ok bool) {
	err := c.parent.Call("Get", key, &data)
	return data, err == nil && len(data) > 0
}

func (c parentCache) Put(key string, data []byte) {
	_ = c.parent.Call("Put", File{Name: key, Data: data}, nil) // It fails only as the process ends.
}
