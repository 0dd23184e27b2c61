package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const (
	// collectors is how many results are fetched at once, and batchSize how many runs
	// are queued at once.
	collectors, batchSize = 8, 64
	// reviewCost is the time that each pending run adds between two reviews, which
	// keeps their share of the hub's work small.
	reviewCost = 200 * time.Microsecond
)

// A tracker sees a submission's runs through to their results.
//
// It relies on no message. A worker stores a result before it takes the run off the
// queue, so a run that is first not in the queue and then has no result is missing,
// for whatever reason, and a review queues it.
type tracker struct {
	client   *Client
	parcel   *parcel
	at       address
	progress func(Progress)
	// ready has runs that should have a result, and changed asks for a review.
	ready   chan string
	changed chan struct{}

	mu      sync.Mutex
	record  Submission
	waiting string
	pending map[string]*entry
	added   int
}

// An entry is a run whose result has not been delivered.
type entry struct {
	id    string
	order int
	task  *task
	// deliver takes the result. After errGone the run is made again.
	deliver func(context.Context, *result) error
	// queued says that the run has been seen in the queue. A failure from before that
	// belongs to an earlier submission, and the run gets another chance.
	queued, collecting bool
}

func (c *Client) newTracker(p *parcel, id string, progress func(Progress)) *tracker {
	host, _ := os.Hostname() // It is only shown.
	return &tracker{
		client: c, parcel: p, at: p.address(id), progress: progress,
		ready: make(chan string, 4096), changed: make(chan struct{}, 1), pending: map[string]*entry{},
		record: Submission{ID: id, Job: p.bundle.Name, Filter: p.filter, Host: host, Started: time.Now()},
	}
}

func (t *tracker) add(id string, task *task, deliver func(context.Context, *result) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending[id] = &entry{id: id, order: t.added, task: task, deliver: deliver}
	t.added++
	t.record.Runs++
	offer(t.changed, struct{}{})
}

// update changes the tracker's state and reports it.
func (t *tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if t.progress != nil {
		t.progress(Progress{t.record, t.waiting})
	}
}

func (t *tracker) snapshot() Submission {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.record
}

// follow works until ctx ends or something fails, and returns the cause.
func (t *tracker) follow(ctx context.Context) (err error) {
	c := t.client
	defer c.lastly(ctx, func(ctx context.Context) error {
		if errors.Is(err, ErrCancelled) {
			_ = c.withdraw(ctx, t.at.submission) // A review may have been queueing runs.
		}
		return c.put(ctx, c.submissions, submissionKey+t.at.submission, t.snapshot())
	})
	if revision, err := c.cancellation(ctx, t.at.submission); err != nil {
		return err
	} else if revision != 0 {
		if err := c.forget(ctx, c.submissions, cancelledKey+t.at.submission, revision); err != nil {
			return err
		}
	}
	hints, err := c.conn.Subscribe(donePrefix+t.at.job, func(m *nats.Msg) { offer(t.ready, string(m.Data)) })
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer hints.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	g, running := errgroup.WithContext(ctx)
	g.Go(func() error { return t.report(running) })
	g.Go(func() error { return t.keepReviewing(running) })
	for range collectors {
		g.Go(func() error { return t.keepCollecting(running) })
	}
	return g.Wait()
}

func (t *tracker) checkCancelled(ctx context.Context) error {
	revision, err := t.client.cancellation(ctx, t.at.submission)
	if err == nil && revision != 0 {
		return ErrCancelled
	}
	return err
}

// report keeps the submission's record fresh, and looks for reasons why no result comes.
func (t *tracker) report(ctx context.Context) error {
	var stored Submission
	for {
		now := t.snapshot()
		stalled := now.Done+now.Failed == stored.Done+stored.Failed && stored.ID != ""
		if !stalled || now.Runs != stored.Runs {
			if err := t.client.put(ctx, t.client.submissions, submissionKey+now.ID, now); err != nil {
				return err
			}
		}
		stored = now
		waiting := ""
		if stalled {
			adverts, err := getAll[advert](ctx, t.client, t.client.live, workerKey)
			if err != nil {
				return err
			}
			waiting = lack(adverts, t.parcel.filter)
		}
		t.update(func() { t.waiting = waiting })
		if !sleep(ctx, time.Second) {
			return context.Cause(ctx)
		}
		if err := t.checkCancelled(ctx); err != nil {
			return err
		}
	}
}

// lack says what is wanted, if no worker suits.
func lack(adverts []advert, filter Filter) string {
	works := func(d Device) bool { return d.Works }
	switch {
	case slices.ContainsFunc(devicesOf(adverts, filter), works):
		return ""
	case len(adverts) == 0:
		return fmt.Sprintf("a worker with a %v; none has joined the hub", filter)
	}
	return fmt.Sprintf("a worker with a %v; of the %d that have joined the hub, none takes runs on one", filter, len(adverts))
}

func (t *tracker) keepReviewing(ctx context.Context) error {
	for pause := time.Duration(0); sleepUnless(ctx, pause, t.changed); {
		t.mu.Lock()
		entries := slices.SortedFunc(maps.Values(t.pending), func(a, b *entry) int { return a.order - b.order })
		t.mu.Unlock()
		if err := t.review(ctx, entries); err != nil {
			return err
		}
		pause = heartbeat + time.Duration(len(entries))*reviewCost
	}
	return context.Cause(ctx)
}

func (t *tracker) review(ctx context.Context, entries []*entry) error {
	queued, err := t.client.endings(ctx, queueStream, t.at.subject())
	if err != nil {
		return err
	}
	finished, err := t.client.keys(ctx, t.client.results, t.at.resultKey())
	if err != nil {
		return err
	}
	var missing []*entry
	t.mu.Lock()
	for _, e := range entries {
		if !queued[e.id] && !finished[e.id] {
			missing = append(missing, e)
		}
		e.queued = e.queued || queued[e.id] || !finished[e.id]
	}
	t.mu.Unlock()
	if err := t.enqueue(ctx, missing); err != nil {
		return err
	}
	for _, e := range entries {
		if finished[e.id] {
			select {
			case t.ready <- e.id:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (t *tracker) enqueue(ctx context.Context, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := t.client.makeQueue(ctx, t.at.queue, t.parcel.filter); err != nil {
		return err
	}
	var sent onces[struct{}]
	for batch := range slices.Chunk(entries, batchSize) {
		if err := t.checkCancelled(ctx); err != nil {
			return err
		}
		g, ctx := errgroup.WithContext(ctx)
		for _, e := range batch {
			g.Go(func() error {
				if err := t.parcel.send(ctx, t.client, e.task, &sent); err != nil {
					return err
				}
				return t.client.enqueue(ctx, t.addressOf(e), e.task)
			})
		}
		if err := g.Wait(); err != nil {
			return err
		}
		t.client.hint(wakeSubject, t.at.queue)
	}
	return nil
}

func (t *tracker) addressOf(e *entry) address {
	at := t.at
	at.run = e.id
	return at
}

func (t *tracker) keepCollecting(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case id := <-t.ready:
			if err := t.collect(ctx, id); err != nil {
				return err
			}
		}
	}
}

func (t *tracker) collect(ctx context.Context, id string) error {
	t.mu.Lock()
	e := t.pending[id]
	if e == nil || e.collecting {
		t.mu.Unlock()
		return nil
	}
	e.collecting = true
	queued := e.queued
	t.mu.Unlock()
	r, err := t.fetch(ctx, e, queued)
	t.update(func() {
		if e.collecting = false; r == nil {
			return
		}
		delete(t.pending, id)
		if r.Error != "" {
			t.record.Failed++
		} else {
			t.record.Done++
		}
	})
	return err
}

// fetch delivers a run's result and returns it, or returns nil to leave the run to
// the next review.
func (t *tracker) fetch(ctx context.Context, e *entry, queued bool) (*result, error) {
	c, key, r := t.client, t.addressOf(e).resultKey(), new(result)
	revision, err := c.get(ctx, c.results, key, r)
	// A replica can be a moment behind its leader.
	if revision == 0 && err == nil && sleep(ctx, 20*time.Millisecond) {
		revision, err = c.get(ctx, c.results, key, r)
	}
	if revision == 0 || err != nil {
		return nil, err
	}
	if queued || r.Error == "" {
		if err := e.deliver(ctx, r); err == nil {
			return r, nil
		} else if !errors.Is(err, errGone) {
			return nil, err
		}
	}
	defer offer(t.changed, struct{}{})
	return nil, c.forget(ctx, c.results, key, revision)
}
