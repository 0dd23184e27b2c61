// Package runner makes a worker's runs in a child process, which a kernel may crash
// or whose CUDA context it may poison. The child does not know the hub.
package runner

import (
	"context"
	"errors"
	"fmt"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/child"
)

// Variable holds the path of the socket, in a child's environment.
const Variable = "KERNFLOW_RUNNER"

// Job is a job file with its kernels' files.
type Job struct {
	ID, Name string
	Text     []byte
	Sources  map[string][]byte
}

// File is a file by the Name that a job knows, with its Path on this machine or else
// its Data.
type File struct {
	Name, Path string
	Data       []byte
}

// Order asks for a run or, if it has a Search, for a trial of Candidate.
type Order struct {
	Device string
	// Job reaches the child as nil if it is that of the last order.
	Job       *Job
	Values    map[string]string
	Inputs    map[string]File
	Search    string
	Candidate map[string]string
	// MaxOutputBytes limits each output.
	MaxOutputBytes int64
}

// Outcome answers an Order with Outputs, a Trial in JSON, or an Error.
type Outcome struct {
	Outputs []File
	Trial   []byte
	Error   string
	// Transient marks an error that another device or attempt may not have, Crashed
	// the loss of the device, and MustExit a process that must make no more runs.
	Transient, Crashed, MustExit bool
}

// Process is a child, for one goroutine at a time.
type Process struct {
	*child.Process
	// job is that of the last order.
	job *Job
}

// Start returns a child that has opened device. It opens any other when an order needs
// it, and is killed when ctx ends. config.Dir also takes the outputs, and a child whose
// parent dies removes it.
func Start(ctx context.Context, config child.Config, device string, cache kf.SharedCache) (*Process, error) {
	config.Variable = Variable
	config.Service = cacheService{cache}
	p, err := child.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := p.Connect(ctx, "Open", device, nil); err != nil {
		p.Kill()
		return nil, explain(err)
	}
	return &Process{Process: p}, nil
}

// Do carries out an order. After an error the process has ended.
func (p *Process) Do(ctx context.Context, order Order) (outcome Outcome, err error) {
	if order.Job == p.job {
		order.Job = nil
	} else {
		p.job = order.Job
	}
	err = p.Call(ctx, "Do", order, &outcome)
	return outcome, explain(err)
}

func explain(err error) error {
	if ended, ok := errors.AsType[*child.EndedError](err); ok {
		return fmt.Errorf("the process that runs kernels ended, with %s: see the worker's log", ended.Status)
	}
	return err
}

// cacheService serves the parent's shared cache to a child.
type cacheService struct{ shared kf.SharedCache }

// Get leaves data empty on a miss.
func (c cacheService) Get(key string, data *[]byte) error {
	*data, _ = c.shared.Get(key)
	return nil
}

// Put stores a file's Data under its Name.
func (c cacheService) Put(entry File, _ *struct{}) error {
	c.shared.Put(entry.Name, entry.Data)
	return nil
}
