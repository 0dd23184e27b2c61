package remote

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// seatTime is how long a client waits at a full server: long enough for the worker
// of a device that was just closed to end.
const seatTime = 2 * time.Second

// front answers the calls that go to the server itself.
type front struct {
	wire.UnimplementedFrontServer
	*Server
}

func caller(ctx context.Context) string {
	if p, ok := peer.FromContext(ctx); ok {
		return p.Addr.String()
	}
	return ""
}

func (f front) refuse(ctx context.Context, code codes.Code, reason string) error {
	f.metrics.refusals.Add(1)
	f.config.Logger.Warn("client refused", "client", caller(ctx), "reason", reason)
	return status.Error(code, reason)
}

func (f front) admit(ctx context.Context, protocol uint32) error {
	switch {
	case !wire.HasSecret(ctx, f.config.Identity.Token):
		return f.refuse(ctx, codes.Unauthenticated, "the token is wrong")
	case protocol != wire.Protocol:
		return f.refuse(ctx, codes.FailedPrecondition, fmt.Sprintf("the client speaks protocol version %d, and the server %d", protocol, wire.Protocol))
	default:
		return nil
	}
}

func (f front) Devices(ctx context.Context, m *wire.DevicesRequest) (*wire.DeviceList, error) {
	if err := f.admit(ctx, m.Protocol); err != nil {
		return nil, err
	}
	return f.listDevices(ctx)
}

func (f front) Open(ctx context.Context, m *wire.OpenRequest) (*wire.Session, error) {
	if err := f.admit(ctx, m.Protocol); err != nil {
		return nil, err
	}
	if err := f.seat(ctx); err != nil {
		return nil, err
	}
	c, err := f.spawn()
	var report *wire.Report
	if err == nil {
		report, err = c.begin(ctx, f.config.start(m))
	}
	if err != nil {
		f.leave()
		f.config.Logger.Error("starting a worker", "client", caller(ctx), "error", err)
		return nil, err
	}
	session := report.GetSession()
	if session.GetInfo() == nil {
		go func() {
			c.stop()
			f.leave()
		}()
		return session, nil
	}
	var route transport.Route
	rand.Read(route[:])
	session.Route = route[:]
	f.mu.Lock()
	f.workers[route] = c
	f.mu.Unlock()
	c.log.Info("session started", "client", caller(ctx), "device", string(session.Info.Spec))
	go f.follow(route, c)
	return session, nil
}

func (f front) seat(ctx context.Context) error {
	f.mu.Lock()
	draining := f.draining
	if !draining {
		f.clients.Add(1)
	}
	f.mu.Unlock()
	if draining {
		return f.refuse(ctx, codes.Aborted, "it is draining")
	}
	select {
	case f.seats <- struct{}{}:
		return nil
	case <-ctx.Done():
	case <-time.After(seatTime):
	}
	f.clients.Done()
	return f.refuse(ctx, codes.Aborted, fmt.Sprintf("it is at its limit of %d", cap(f.seats)))
}

func (s *Server) leave() {
	<-s.seats
	s.clients.Done()
}

// follow counts what a worker reports, until it ends. One that hangs is ended, as
// it would keep its seat and its memory for good.
func (s *Server) follow(route transport.Route, c *workerProcess) {
	defer s.leave()
	s.metrics.sessions.Add(1)
	started, last := time.Now(), new(wire.Usage)
	for c.control.Await(max(s.config.Limits.Silence, transport.Patience)) {
		report := new(wire.Report)
		if c.control.Receive(report) != nil || report.Usage == nil {
			break
		}
		s.metrics.add(last, report.Usage)
		last = report.Usage
	}
	s.mu.Lock()
	delete(s.workers, route)
	s.mu.Unlock()
	c.stop()
	s.metrics.memory.Add(-last.Memory)
	if lasted := time.Since(started).Round(time.Millisecond); c.status != nil {
		s.metrics.failures.Add(1)
		c.log.Warn("session failed", "lasted", lasted, "ops", last.Works, "status", c.status)
	} else {
		c.log.Info("session ended", "lasted", lasted, "ops", last.Works)
	}
}
