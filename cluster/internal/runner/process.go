// Package runner makes a worker's runs in a child process, which a kernel may crash
// or whose CUDA context it may poison. The child does not know the hub.
//
// The two talk over a socket, since kernels may print. It imports the root package,
// job, remote and internal/link.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/child"
	"github.com/kernflow/kernflow/remote"
)

// Variable holds the path of the socket, in a child's environment.
const Variable = "KERNFLOW_RUNNER"

// startTime is how long a child has to start and open its device.
const startTime = 2 * time.Minute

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
	orders *rpc.Client
	kill   context.CancelFunc
	// exited is closed when the process has ended, with status.
	exited chan struct{}
	status error
	job    *Job
}

// Start returns a child that has opened its device. It is killed when ctx ends.
func Start(ctx context.Context, config Config) (*Process, error) {
	socket := filepath.Join(config.Dir, "socket")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	ctx, kill := context.WithCancel(ctx)
	p := &Process{kill: kill, exited: make(chan struct{})}
	cmd := command(ctx, config, socket)
	// Nothing is written to the child's input: its end tells that the parent has died.
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	go func() {
		p.status = cmd.Wait()
		listener.Close()
		close(p.exited)
	}()
	defer time.AfterFunc(startTime, kill).Stop()
	if err = p.connect(listener, config.Cache); err == nil {
		err = p.call(ctx, "Runner.Open", config.Device, new(bool))
	}
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func command(ctx context.Context, config Config, socket string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, config.Command[0], config.Command[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "KERNFLOW_HUB" || name == remote.TokenVariable || name == remote.URLVariable
	})
	cmd.Env = slices.Concat(inherited, config.Env, []string{Variable + "=" + socket})
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = config.Output, config.Output, time.Second
	child.Detach(cmd)
	return cmd
}

// connect takes the child's two connections: for orders, and for its cache requests.
func (p *Process) connect(listener net.Listener, cache kf.SharedCache) error {
	orders, err := listener.Accept()
	if err != nil {
		return p.ended()
	}
	p.orders = rpc.NewClient(orders)
	requests, err := listener.Accept()
	if err != nil {
		return p.ended()
	}
	return serve(requests, &Cache{cache})
}

// serve answers calls on conn in the background, until it breaks.
func serve(conn net.Conn, service any) error {
	server := rpc.NewServer()
	if err := server.Register(service); err != nil {
		return err
	}
	go server.ServeConn(conn)
	return nil
}

// Do carries out an order. After an error the process has ended.
func (p *Process) Do(ctx context.Context, order Order) (outcome Outcome, err error) {
	if order.Job == p.job {
		order.Job = nil
	} else {
		p.job = order.Job
	}
	err = p.call(ctx, "Runner.Do", order, &outcome)
	return outcome, err
}

func (p *Process) call(ctx context.Context, method string, args, reply any) error {
	spare := context.AfterFunc(ctx, p.kill)
	err := p.orders.Call(method, args, reply)
	if _, answered := errors.AsType[rpc.ServerError](err); !spare() || err != nil && !answered {
		return p.ended()
	}
	return err
}

// ended gives a child that has gone silent a moment to exit with its own status.
func (p *Process) ended() error {
	defer time.AfterFunc(time.Second, p.kill).Stop()
	<-p.exited
	return fmt.Errorf("the process that runs kernels ended, with %v: see the worker's log", p.status) //nolint:errorlint // It may be nil.
}

// Kill returns when the process has ended.
func (p *Process) Kill() {
	p.kill()
	<-p.exited
	if p.orders != nil {
		p.orders.Close()
	}
}
