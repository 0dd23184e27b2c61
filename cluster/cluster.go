// Package cluster finds devices and spreads jobs over them, through a hub: the
// server of package hub, or any NATS cluster with JetStream.
//
//	c, err := cluster.Connect(ctx, "") // $KERNFLOW_HUB
//	runs, err := cluster.Sweep(j, "rate=0.1,0.2")
//	outcomes, err := c.Submit(ctx, j, runs, "out", cluster.Options{})
//
// The hub holds all state, so workers and submitters may end at any moment. A run
// may be started more than once, but only its first result is ever stored.
//
// It imports the root package, job, remote, internal/link and its own runner.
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
)

// HubVariable is the environment variable that holds a hub's URL, or the name of a
// file that does.
const HubVariable = "KERNFLOW_HUB"

const (
	// attemptTime bounds one request to the hub.
	attemptTime = 5 * time.Second
	// patience bounds the calls that do not wait for work. It outlasts an election.
	patience = 20 * time.Second
)

// Client is a connection to a hub, which it renews for as long as it is open. It is
// safe from any goroutine.
type Client struct {
	conn *nats.Conn
	js   jetstream.JetStream
	log  *slog.Logger
	// startWait is how long Connect waits for a hub that is out of reach.
	startWait time.Duration
	codeTime  time.Duration
	layout
	buckets
	// transfers bounds the parts of files that are in memory and in flight.
	transfers chan struct{}
	// warned is when trouble was last logged, in Unix seconds.
	warned atomic.Int64
	// line ends when the connection breaks, and is then replaced.
	line atomic.Pointer[line]
}

// A line is one stretch of connection. No answer outlives it.
type line struct {
	up  context.Context
	cut context.CancelFunc
}

func newLine() *line {
	up, cut := context.WithCancel(context.Background())
	return &line{up, cut}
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
	c := &Client{log: slog.New(slog.DiscardHandler), codeTime: codeTime, layout: t.layout, transfers: make(chan struct{}, 4)}
	for _, opt := range opts {
		opt(c)
	}
	c.line.Store(newLine())
	c.conn, err = c.dial(ctx, t, append(t.options,
		nats.Name("kernflow"), nats.Timeout(attemptTime), nats.PingInterval(attemptTime), nats.MaxPingsOutstanding(3),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectJitter(100*time.Millisecond, 250*time.Millisecond),
		// With no buffer, a request fails at once while the hub is away.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { c.line.Swap(newLine()).cut() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.warn(err) })))
	if err != nil {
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

func (c *Client) dial(ctx context.Context, t *target, options []nats.Option) (*nats.Conn, error) {
	for end, first := time.Now().Add(c.startWait), true; ; first = false {
		conn, err := nats.Connect(t.servers, options...)
		_, broken := errors.AsType[net.Error](err)
		if away := broken || errors.Is(err, io.EOF) || errors.Is(err, nats.ErrNoServers); !away || !time.Now().Before(end) {
			return conn, err
		}
		if first {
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

// final marks an error that no further attempt can mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// retry calls attempt until it succeeds or its error is final, which carries every
// request over a restart of the hub or an election. attempt must be idempotent.
func (c *Client) retry(ctx context.Context, attempt func(context.Context) error) error {
	return c.retryEach(ctx, attemptTime, attempt)
}

func (c *Client) retryEach(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	start := time.Now()
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, 500*time.Millisecond) {
		bounded, cancel := context.WithTimeout(ctx, limit)
		detach := context.AfterFunc(c.line.Load().up, cancel)
		err := attempt(bounded)
		detach()
		cancel()
		if _, isFinal := errors.AsType[final](err); err == nil || isFinal {
			return err
		}
		if c.conn.IsClosed() || errors.Is(err, nats.ErrMaxPayload) {
			return fmt.Errorf("kernflow: %w", err)
		}
		if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
			// A server that restarts loses the stream that is kept in memory.
			_ = within(ctx, attemptTime, c.makeStreams)
		}
		if !sleep(ctx, delay) {
			return fmt.Errorf("kernflow: waiting for the hub: %w (%v)", context.Cause(ctx), c.explain(err)) //nolint:errorlint // It is history.
		}
		if time.Since(start) > time.Second {
			c.warn(err)
		}
	}
}

func (c *Client) explain(err error) error {
	if !c.conn.IsConnected() || errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("it is out of reach")
	}
	return err
}

// warn logs at most once in ten seconds, since all requests fail together.
func (c *Client) warn(err error) {
	if last, now := c.warned.Load(), time.Now().Unix(); now-last >= 10 && c.warned.CompareAndSwap(last, now) {
		c.log.Warn("waiting for the hub", "cause", c.explain(err))
	}
}

// lastly makes a write that nothing depends on, though ctx may have ended. A hub that
// is slow is waited for, and one that is away is not.
func (c *Client) lastly(ctx context.Context, write func(context.Context) error) {
	if up := c.line.Load().up; c.conn.IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		defer context.AfterFunc(up, cancel)()
		_ = write(ctx)
	}
}

func within(ctx context.Context, limit time.Duration, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return fn(ctx)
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

// offer sends on a channel if it has room.
func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
