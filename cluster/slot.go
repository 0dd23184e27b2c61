package cluster

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/cluster/internal/runner"
)

// pollTime is how often a slot looks for new queues, and for runs that no hint
// announces: those of a worker that died.
const pollTime = time.Second

// secondLook follows a hint that led to nothing, as a queue learns of a run a moment
// after its stream has stored it.
const secondLook = 25 * time.Millisecond

// A slot makes one run at a time on one piece of hardware. It asks for a run only
// when it is free, so none waits behind a busy device while another is idle.
type slot struct {
	client *Client
	config *WorkerConfig
	host   string
	// devices is the hardware under each of its back ends, best first.
	devices []kf.DeviceInfo
	code    codeCache
	shelf   *shelf
	// process is nil until it is started, and after a run that may have harmed it.
	process *runner.Process
	// committing stores the result of the last run.
	committing sync.WaitGroup

	running atomic.Pointer[activity]
	broken  atomic.Bool
}

type activity struct{ spec, submission string }

// A source is a queue, with the device that suits it.
type source struct {
	jetstream.Consumer
	device kf.DeviceInfo
}

// describe fills in advert.Running.
func (s *slot) describe(running map[string]string) {
	if s.broken.Load() {
		return
	}
	for _, d := range s.devices {
		running[d.Spec] = ""
	}
	if a := s.running.Load(); a != nil {
		running[a.spec] = a.submission
	}
}

func (s *slot) work(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "kernflow-")
	if err != nil {
		return fmt.Errorf("kernflow: a worker needs a temporary folder: %w", err)
	}
	defer os.RemoveAll(dir)
	if s.shelf, err = openShelf(s.client, dir); err != nil {
		return err
	}
	defer s.shelf.root.Close()
	defer s.stopProcess()
	defer s.committing.Wait()
	wake := make(chan struct{}, 1)
	hints, err := s.client.conn.Subscribe(wakeSubject, func(*nats.Msg) { offer(wake, struct{}{}) })
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer hints.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	known := map[string]*source{}
	for pause := pollTime; s.startProcess(ctx); {
		_ = os.Chtimes(dir, time.Now(), time.Now()) // Cleaners of temporary files then spare it.
		sources, err := s.findSources(ctx, known)
		if err != nil {
			return err
		}
		if !s.drain(ctx, sources) {
			continue
		}
		select {
		case <-wake:
			pause = secondLook
		case <-time.After(pause):
			pause = pollTime
		case <-ctx.Done():
		}
	}
	return nil
}

// startProcess returns when the device is open, or with false when ctx ends. So a
// broken device takes no runs, which it would only fail.
func (s *slot) startProcess(ctx context.Context) bool {
	for delay := time.Second; s.process == nil && ctx.Err() == nil; delay = min(2*delay, time.Minute) {
		var err error
		s.process, err = runner.Start(ctx, runner.Config{
			Command: s.config.Command, Env: s.config.Env, Output: s.config.Output,
			Dir: s.shelf.root.Name(), Device: s.devices[0].Spec, Cache: &s.code,
		})
		if s.broken.Store(err != nil); err != nil && ctx.Err() == nil {
			s.client.log.Error("a device takes no runs until it opens", "device", s.devices[0].Spec, "cause", err)
			sleep(ctx, delay)
		}
	}
	return ctx.Err() == nil
}

func (s *slot) stopProcess() {
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

// findSources returns the queues that suit the slot. known remembers each by name,
// as nil if it does not.
func (s *slot) findSources(ctx context.Context, known map[string]*source) (sources []*source, err error) {
	err = s.client.retry(ctx, func(ctx context.Context) error {
		stream, err := s.client.js.Stream(ctx, queueStream)
		if err != nil {
			return err
		}
		var names []string
		lister := stream.ConsumerNames(ctx)
		for name := range lister.Name() {
			names = append(names, name)
		}
		sources = nil
		for _, name := range names {
			if _, seen := known[name]; !seen {
				consumer, err := stream.Consumer(ctx, name)
				if err != nil {
					return err
				}
				known[name] = s.sourceOf(consumer)
			}
			if known[name] != nil {
				sources = append(sources, known[name])
			}
		}
		return lister.Err()
	})
	return sources, err
}

func (s *slot) sourceOf(consumer jetstream.Consumer) *source {
	var filter Filter
	if err := decode([]byte(consumer.CachedInfo().Config.Metadata[filterLabel]), &filter); err != nil {
		s.client.log.Warn("passing over a queue", "cause", err)
		return nil
	}
	if i := slices.IndexFunc(s.devices, filter.Match); i >= 0 {
		return &source{consumer, s.devices[i]}
	}
	return nil
}

// drain takes runs from the sources in turn for pollTime, and reports whether there
// was none at all.
func (s *slot) drain(ctx context.Context, sources []*source) (idle bool) {
	idle = true
	for end := time.Now().Add(pollTime); len(sources) > 0 && time.Now().Before(end); {
		sources = slices.DeleteFunc(sources, func(from *source) bool {
			if !s.startProcess(ctx) {
				return true
			}
			// An error is the hub's absence, which findSources reports.
			if batch, err := from.FetchNoWait(1); err == nil {
				for message := range batch.Messages() {
					idle = false
					s.take(ctx, message, from.device)
					return false
				}
			}
			return true
		})
	}
	return idle
}
