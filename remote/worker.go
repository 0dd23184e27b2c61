package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/child"
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/schedule"
	"github.com/kernflow/kernflow/remote/internal/session"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// The environment variables for secrets. Workers inherit neither.
const (
	// TokenVariable is where "kernflow serve" looks for a token.
	TokenVariable = "KERNFLOW_TOKEN"
	// URLVariable is where the command looks for servers' URLs, with spaces between them.
	URLVariable = "KERNFLOW_REMOTE"
)

var askedIfWorker atomic.Bool

// IsWorker reports whether a [Server] has started this process to run one client's
// work. A server starts its own program again, so a program that makes one begins
// its main, or its TestMain, with:
//
//	if remote.IsWorker() {
//		os.Exit(remote.RunWorker())
//	}
func IsWorker() bool {
	askedIfWorker.Store(true)
	return os.Getenv(transport.ControlVariable) != ""
}

// RunWorker serves one client, and returns the status that the process must then
// exit with: a kernel may still be running. The server logs the cause of a failure.
//
// Of the options, [kf.WithCacheDir] and [kf.WithSharedCache] count. The others are
// for the client to choose.
func RunWorker(opts ...kf.Option) int {
	var cfg schedule.Config
	for _, opt := range opts {
		opt(&cfg)
	}
	if err := session.Run(os.Getenv(transport.ControlVariable), device.Config{CacheDir: cfg.CacheDir, Shared: cfg.Shared}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// thisProgram refuses a program that would start servers without end.
func thisProgram() (string, error) {
	if !askedIfWorker.Load() || IsWorker() {
		return "", errors.New("kernflow: a server starts this program again for each client, " +
			"so main must begin with: if remote.IsWorker() { os.Exit(remote.RunWorker()) }")
	}
	program, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("kernflow: finding this program, to start workers: %w", err)
	}
	return program, nil
}

// startTime is how long a worker has to start and open its device.
const startTime = 2 * time.Minute

// A workerProcess is a worker, as its server sees it.
type workerProcess struct {
	control *transport.Control
	log     *slog.Logger
	kill    context.CancelFunc
	// exited is closed when the process has ended, with status.
	exited chan struct{}
	status error
}

func (s *Server) spawn() (*workerProcess, error) {
	control, err := transport.Listen()
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancel(s.alive)
	cmd := exec.CommandContext(ctx, s.config.Command[0], s.config.Command[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == TokenVariable || name == URLVariable || name == "KERNFLOW_HUB"
	})
	cmd.Env = slices.Concat(inherited, s.config.Env, []string{transport.ControlVariable + "=" + control.Path()})
	output, sink := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = sink, sink, transport.Heartbeat
	child.Detach(cmd)
	if err := cmd.Start(); err != nil {
		kill()
		control.Close()
		return nil, err
	}
	c := &workerProcess{control: control, log: s.config.Logger.With("worker", cmd.Process.Pid), kill: kill, exited: make(chan struct{})}
	s.running.Go(func() { c.logOutput(output) })
	s.running.Go(func() {
		c.status = cmd.Wait()
		sink.Close()
		control.StopListening()
		close(c.exited)
	})
	return c, nil
}

func (c *workerProcess) logOutput(output io.Reader) {
	for lines := bufio.NewReader(output); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		c.log.Info("worker output", "line", string(line))
	}
}

// begin gives the worker its orders, and returns its answer. If it fails, the
// worker has ended.
func (c *workerProcess) begin(ctx context.Context, start *wire.Start) (*wire.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	spare := context.AfterFunc(ctx, c.kill)
	report := new(wire.Report)
	if c.control.Accept() == nil && c.control.Send(start) == nil && c.control.Receive(report) == nil && spare() {
		return report, nil
	}
	c.stop()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("a worker did not start in time: %w", ctx.Err())
	}
	return nil, fmt.Errorf("a worker ended as it started, with %v: see the server's log", c.status) //nolint:errorlint // It may be nil.
}

// stop gives the worker a moment to end by itself, and returns when it has ended.
func (c *workerProcess) stop() {
	c.control.Close()
	defer time.AfterFunc(2*transport.Heartbeat, c.kill).Stop()
	<-c.exited
	c.kill()
}
