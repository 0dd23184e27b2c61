// Package runner makes a worker's runs in a child process, which a kernel may crash
// or whose CUDA context it may poison. The child does not know the hub.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"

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
	// InlineBytes limits all outputs that come as Data, and MaxOutputBytes each output.
	InlineBytes, MaxOutputBytes int64
}

// Outcome answers an Order with Outputs, a Trial in JSON, or an Error.
type Outcome struct {
	Outputs []File
	Trial   []byte
	Error   string
	// Transient marks an error that another device or attempt may not have, Crashed
	// the loss of the device, and Spoiled a process that must make no more runs.
	Transient, Crashed, Spoiled bool
}

// Config describes a child.
type Config struct {
	Command, Env []string
	Output       io.Writer
	// Dir takes the socket and the outputs. A child whose parent dies removes it.
	Dir string
	// Device is opened at once, and any other when an order needs it.
	Device string
	Cache  kf.SharedCache
}

// Process is a child, for one goroutine at a time.
type Process struct {
	child *child.Process
	// job is that of the last order.
	job *Job
}

// Start returns a child that has opened its device. It is killed when ctx ends.
func Start(ctx context.Context, config Config) (*Process, error) {
	p, err := child.Start(ctx, child.Config{
		Command: config.Command, Env: config.Env, Variable: Variable,
		Dir: config.Dir, Output: config.Output, Service: cacheService{config.Cache},
	})
	if err != nil {
		return nil, err
	}
	if err := p.Connect(ctx, "Open", config.Device, nil); err != nil {
		p.Kill()
		return nil, explain(err)
	}
	return &Process{child: p}, nil
}

// Do carries out an order. After an error the process has ended.
func (p *Process) Do(ctx context.Context, order Order) (outcome Outcome, err error) {
	if order.Job == p.job {
		order.Job = nil
	} else {
		p.job = order.Job
	}
	err = p.child.Call(ctx, "Do", order, &outcome)
	return outcome, explain(err)
}

func explain(err error) error {
	if ended, ok := errors.AsType[*child.EndedError](err); ok {
		return fmt.Errorf("the process that runs kernels ended, with %s: see the worker's log", ended.Status)
	}
	return err
}

// Kill returns when the process has ended.
func (p *Process) Kill() { p.child.Kill() }
