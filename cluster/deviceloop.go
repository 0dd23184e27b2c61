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
	"github.com/kernflow/kernflow/internal/child"
)

// pollTime is how often a deviceLoop looks for new queues, and for runs that no
// notification announces: those of a worker that died.
const pollTime = time.Second

// repollTime is the wait after a notification that led to no run. A queue learns of a
// run a moment after its stream has stored it.
const repollTime = 25 * time.Millisecond

// A deviceLoop makes one run at a time on one piece of hardware. It asks for a run only
// when it is free, so none waits behind a busy device while another is idle.
type deviceLoop struct {
	client *Client
	// child says how to start a runner.
	child child.Config
	host  string
	// devices is the hardware under each of its back ends, best first.
	devices []kf.DeviceInfo
	code    codeCache
	dir     *workDir
	// process is nil until it is started, and after a run that may have harmed it.
	process *runner.Process
	// committing stores the result of the last run.
	committing sync.WaitGroup

	running atomic.Pointer[activity]
	broken  atomic.Bool
}

type activity struct{ spec, submission string }

// A queue is one of the hub's consumers, with the device that suits its filter.
type queue struct {
	jetstream.Consumer
	device kf.DeviceInfo
}

// describe fills in advert.Running.
func (l *deviceLoop) describe(running map[string]string) {
	if l.broken.Load() {
		return
	}
	for _, d := range l.devices {
		running[d.Spec] = ""
	}
	if a := l.running.Load(); a != nil {
		running[a.spec] = a.submission
	}
}

func (l *deviceLoop) work(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "kernflow-")
	if err != nil {
		return fmt.Errorf("kernflow: a worker needs a temporary folder: %w", err)
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer root.Close()
	l.child.Dir = dir
	l.dir = &workDir{client: l.client, root: root, sizes: map[string]int64{}}
	defer l.stopProcess()
	defer l.committing.Wait()
	wake := make(chan struct{}, 1)
	subscription, err := l.client.conn.Subscribe(wakeSubject, func(*nats.Msg) { trySend(wake, struct{}{}) })
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer subscription.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	known := map[string]*queue{}
	for pause := pollTime; l.startProcess(ctx); {
		_ = os.Chtimes(dir, time.Now(), time.Now()) // Cleaners of temporary files then spare it.
		queues, err := l.findQueues(ctx, known)
		if err != nil {
			return err
		}
		idle := l.drain(ctx, queues)
		if !idle {
			continue
		}
		select {
		case <-wake:
			pause = repollTime
		case <-time.After(pause):
			pause = pollTime
		case <-ctx.Done():
		}
	}
	return nil
}

// startProcess returns when the device is open, or with false when ctx ends. So a
// broken device takes no runs, which it would only fail.
func (l *deviceLoop) startProcess(ctx context.Context) bool {
	for delay := time.Second; l.process == nil && ctx.Err() == nil; delay = min(2*delay, time.Minute) {
		var err error
		l.process, err = runner.Start(ctx, l.child, l.devices[0].Spec, &l.code)
		l.broken.Store(err != nil)
		if err != nil && ctx.Err() == nil {
			l.client.log.Error("a device takes no runs until it opens", "device", l.devices[0].Spec, "cause", err)
			sleep(ctx, delay)
		}
	}
	return ctx.Err() == nil
}

func (l *deviceLoop) stopProcess() {
	if l.process != nil {
		l.process.Kill()
		l.process = nil
	}
}

// findQueues returns the queues that suit the hardware. known remembers each by name,
// as nil if it does not.
func (l *deviceLoop) findQueues(ctx context.Context, known map[string]*queue) (queues []*queue, err error) {
	err = l.client.retry(ctx, func(ctx context.Context) error {
		stream, err := l.client.js.Stream(ctx, queueStream)
		if err != nil {
			return err
		}
		queues = nil
		lister := stream.ConsumerNames(ctx)
		for name := range lister.Name() {
			if _, seen := known[name]; !seen {
				consumer, err := stream.Consumer(ctx, name)
				if err != nil {
					return err
				}
				known[name] = l.queueOf(consumer)
			}
			if known[name] != nil {
				queues = append(queues, known[name])
			}
		}
		return lister.Err()
	})
	return queues, err
}

func (l *deviceLoop) queueOf(consumer jetstream.Consumer) *queue {
	var filter Filter
	if err := decode([]byte(consumer.CachedInfo().Config.Metadata[filterLabel]), &filter); err != nil {
		l.client.log.Warn("passing over a queue", "cause", err)
		return nil
	}
	if i := slices.IndexFunc(l.devices, filter.Match); i >= 0 {
		return &queue{consumer, l.devices[i]}
	}
	return nil
}

// drain takes runs from the queues in turn for pollTime, and reports whether there
// was none at all. A queue that is empty leaves the rotation.
func (l *deviceLoop) drain(ctx context.Context, queues []*queue) (idle bool) {
	idle = true
	deadline := time.Now().Add(pollTime)
	for len(queues) > 0 && time.Now().Before(deadline) {
		var busy []*queue
		for _, q := range queues {
			if message := l.next(ctx, q); message != nil {
				l.take(ctx, message, q.device)
				busy = append(busy, q)
				idle = false
			}
		}
		queues = busy
	}
	return idle
}

// next returns a run of the queue once the device is ready for it, or nil.
func (l *deviceLoop) next(ctx context.Context, q *queue) jetstream.Msg {
	if !l.startProcess(ctx) {
		return nil
	}
	batch, err := q.FetchNoWait(1)
	if err != nil {
		return nil // The hub is away, which findQueues reports.
	}
	return <-batch.Messages()
}
