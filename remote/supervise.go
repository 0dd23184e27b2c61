package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kernflow/kernflow/internal/child"
	"github.com/kernflow/kernflow/remote/internal/session"
	"github.com/kernflow/kernflow/remote/internal/transport"
)

// A workerProcess is a worker, as its server sees it.
type workerProcess struct {
	*child.Process
	dir     string
	log     *slog.Logger
	output  *io.PipeWriter
	logging sync.WaitGroup

	metrics *metrics
	// usage is that of the last report, and missed counts the heartbeats since.
	usage  session.Usage
	missed atomic.Int64
}

// startWorker starts a worker and makes its first call. After an error it has ended.
func (s *Server) startWorker(ctx context.Context, method string, args, reply any) (*workerProcess, error) {
	dir, err := os.MkdirTemp("", "kernflow")
	if err != nil {
		return nil, err
	}
	printed, output := io.Pipe()
	w := &workerProcess{dir: dir, output: output, metrics: &s.metrics}
	w.Process, err = child.Start(s.alive, child.Config{
		Command: s.config.Command, Env: s.config.Env, Variable: session.Variable, Dir: dir, Output: output, Service: w,
	})
	if err != nil {
		os.Remove(dir)
		return nil, err
	}
	w.log = s.config.Logger.With("worker", w.PID)
	w.logging.Go(func() { w.logLines(bufio.NewReader(printed)) })
	err = w.Connect(ctx, method, args, reply)
	if err == nil {
		return w, nil
	}
	_ = w.stop()
	ended, ok := errors.AsType[*child.EndedError](err)
	if !ok {
		return nil, err
	}
	if ended.Interrupted != nil {
		return nil, fmt.Errorf("a worker did not start in time: %w", ended.Interrupted)
	}
	return nil, fmt.Errorf("a worker ended as it started, with %s: see the server's log", ended.Status)
}

func (w *workerProcess) logLines(printed *bufio.Reader) {
	for {
		line, _, err := printed.ReadLine()
		if err != nil {
			return
		}
		w.log.Info("worker output", "line", string(line))
	}
}

// Report is what the worker calls at each heartbeat, and once more as it ends. It waits
// for each call before it makes the next.
func (w *workerProcess) Report(usage session.Usage, _ *struct{}) error {
	w.metrics.add(w.usage, usage)
	w.usage = usage
	w.missed.Store(0)
	return nil
}

// stop returns the worker's status, when it has ended and its output is in the log.
func (w *workerProcess) stop() error {
	status := w.Stop()
	os.Remove(w.dir)
	w.output.Close()
	w.logging.Wait()
	return status
}

// supervise follows a session to its end. A worker that hangs is ended, as it would
// keep its seat and its memory for good.
func (s *Server) supervise(route transport.Route, w *workerProcess) {
	defer s.leave()
	s.metrics.sessions.Add(1)
	started := time.Now()
	w.awaitEnd(max(s.config.Limits.Silence, transport.Patience))
	s.mu.Lock()
	delete(s.workers, route)
	s.mu.Unlock()
	status := w.stop()
	<-w.Disconnected
	s.metrics.memory.Add(-w.usage.Memory)
	lasted := time.Since(started).Round(time.Millisecond)
	if status != nil {
		s.metrics.failures.Add(1)
		w.log.Warn("session failed", "lasted", lasted, "ops", w.usage.Works, "status", status)
	} else {
		w.log.Info("session ended", "lasted", lasted, "ops", w.usage.Works)
	}
}

// awaitEnd returns when the worker hangs up or goes silent. It counts heartbeats, as
// time may also pass while this process is suspended.
func (w *workerProcess) awaitEnd(silence time.Duration) {
	for w.missed.Add(1) <= int64(silence/transport.Heartbeat) {
		select {
		case <-time.After(transport.Heartbeat):
		case <-w.Disconnected:
			return
		}
	}
}
