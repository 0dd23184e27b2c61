// Package cluster finds devices and spreads jobs over them, through a hub: the
// server of package hub, or any NATS cluster with JetStream.
//
//	c, err := cluster.Connect(ctx, "") // $KERNFLOW_HUB
//	runs, err := cluster.Sweep(j, "rate=0.1,0.2")
//	outcomes, err := c.Submit(ctx, j, runs, "out", cluster.Options{})
//
// The hub holds all state, so workers and submitters may end at any moment. A run
// may be started more than once, but only its first result is ever stored.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// HubVariable is the environment variable that holds a hub's URL, or the name of a
// file that does.
const HubVariable = "KERNFLOW_HUB"

const (
	// requestTimeout bounds one request to the hub.
	requestTimeout = 5 * time.Second
	// callTimeout bounds the calls that do not wait for work. It outlasts an election.
	callTimeout = 20 * time.Second
)

// Client is a connection to a hub, which it renews for as long as it is open. It is
// safe from any goroutine.
type Client struct {
	conn *nats.Conn
	js   jetstream.JetStream
	log  *slog.Logger
	// startWait is how long Connect waits for a hub that is out of reach.
	startWait   time.Duration
	codeTimeout time.Duration
	storeConfig
	results, submissions, live jetstream.KeyValue
	files                      jetstream.ObjectStore
	// transfers bounds the parts of files that are in memory and in flight.
	transfers *semaphore.Weighted
	// warnings keeps the log short, since all requests fail together.
	warnings rate.Sometimes
	// epoch is replaced whenever the connection breaks.
	epoch atomic.Pointer[epoch]
}

// An epoch lasts until the connection breaks. No answer to a request outlives it.
type epoch struct {
	context.Context
	end context.CancelFunc
}

func newEpoch() *epoch {
	ctx, end := context.WithCancel(context.Background())
	return &epoch{ctx, end}
}

// Option changes a [Client].
type Option func(*Client)

// WithLogger reports trouble that the client is waiting out, and a worker's failed
// runs. It never gets a secret. The default is no log.
func WithLogger(log *slog.Logger) Option { return func(c *Client) { c.log = log } }

// WithStartWait has [Connect] keep trying for d if the hub is out of reach, as it is
// while it restarts. By default Connect fails at once.
func WithStartWait(d time.Duration) Option { return func(c *Client) { c.startWait = d } }

// Connect connects to the hub at url, and makes any of kernflow's streams that it
// lacks. url may also name a file that holds the URL, and "" means $KERNFLOW_HUB.
//
// For a NATS cluster, url is its servers' URLs with commas between them. A query at
// the end may give replicas, keep (a duration), and the files creds, nkey, ca, cert
// and key. No error quotes the URL.
func Connect(ctx context.Context, url string, opts ...Option) (*Client, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	c := &Client{
		log: slog.New(slog.DiscardHandler), codeTimeout: codeTimeout, storeConfig: t.storeConfig,
		transfers: semaphore.NewWeighted(maxTransfers), warnings: rate.Sometimes{Interval: 10 * time.Second},
	}
	for _, opt := range opts {
		opt(c)
	}
	c.epoch.Store(newEpoch())
	if c.conn, err = c.dial(ctx, t); err != nil {
		return nil, fmt.Errorf("kernflow: cannot connect to the hub at %s: %w", t.address, err)
	}
	if c.js, err = jetstream.New(c.conn); err == nil {
		err = c.open(ctx)
	}
	if err != nil {
		c.conn.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) dial(ctx context.Context, t *target) (*nats.Conn, error) {
	options := append(t.options, nats.Name("kernflow"),
		nats.Timeout(requestTimeout), nats.PingInterval(requestTimeout), nats.MaxPingsOutstanding(3),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectJitter(100*time.Millisecond, 250*time.Millisecond),
		// With no buffer, a request fails at once while the hub is away.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { c.epoch.Swap(newEpoch()).end() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.warn(err) }))
	deadline := time.Now().Add(c.startWait)
	for attempt := 0; ; attempt++ {
		conn, err := nats.Connect(t.servers, options...)
		_, broken := errors.AsType[net.Error](err)
		unreachable := broken || errors.Is(err, io.EOF) || errors.Is(err, nats.ErrNoServers)
		if !unreachable || !time.Now().Before(deadline) {
			return conn, err
		}
		if attempt == 0 {
			c.log.Warn("waiting for the hub", "address", t.address, "limit", c.startWait)
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return nil, context.Cause(ctx)
		}
	}
}

// Close ends the connection. Runs that were submitted go on.
func (c *Client) Close() error {
	c.conn.Close()
	return nil
}

// permanent marks an error that no further attempt can mend.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// A request is an idempotent call to the hub.
type request func(context.Context) error

// retry repeats a request until it succeeds or its error is permanent, which carries it
// over a restart of the hub or an election.
func (c *Client) retry(ctx context.Context, send request) error {
	return c.retryTransfer(ctx, 0, send)
}

// retryTransfer is retry for a request that needs time to move size bytes.
func (c *Client) retryTransfer(ctx context.Context, size int64, send request) error {
	limit := requestTimeout + time.Duration(size)*time.Second/slowestRate
	start := time.Now()
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, 500*time.Millisecond) {
		err := c.try(ctx, limit, send)
		_, isPermanent := errors.AsType[permanent](err)
		switch {
		case err == nil || isPermanent:
			return err
		case c.conn.IsClosed() || errors.Is(err, nats.ErrMaxPayload):
			return fmt.Errorf("kernflow: %w", err)
		case errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse):
			// A server that restarts loses the stream that is kept in memory.
			_ = c.try(ctx, requestTimeout, c.makeStreams)
		}
		if !sleep(ctx, delay) {
			return fmt.Errorf("kernflow: waiting for the hub: %w (%s)", context.Cause(ctx), c.explain(err))
		}
		if time.Since(start) > time.Second {
			c.warn(err)
		}
	}
}

// try sends a request once, and gives up after limit or when the connection breaks.
func (c *Client) try(ctx context.Context, limit time.Duration, send request) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	detach := context.AfterFunc(c.epoch.Load().Context, cancel)
	defer detach()
	return send(ctx)
}

func (c *Client) explain(err error) string {
	if !c.conn.IsConnected() || errors.Is(err, nats.ErrReconnectBufExceeded) {
		return "it is out of reach"
	}
	return fmt.Sprint(err)
}

func (c *Client) warn(err error) {
	c.warnings.Do(func() { c.log.Warn("waiting for the hub", "cause", c.explain(err)) })
}

// bestEffort makes a write that nothing depends on, even if ctx has ended. It waits for
// a hub that is slow, but not for one that is away.
func (c *Client) bestEffort(ctx context.Context, write request) {
	if c.conn.IsConnected() {
		_ = c.try(context.WithoutCancel(ctx), callTimeout, write)
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool { return sleepUnless(ctx, d, nil) }

// sleepUnless is sleep that a signal cuts short.
func sleepUnless(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// trySend sends on a channel if it has room.
func trySend[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
