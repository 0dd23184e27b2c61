package remote

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kernflow/kernflow/remote/internal/session"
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
	p, _ := peer.FromContext(ctx) // gRPC gives every handler one.
	return p.Addr.String()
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
		reason := fmt.Sprintf("the client speaks protocol version %d, and the server %d", protocol, wire.Protocol)
		return f.refuse(ctx, codes.FailedPrecondition, reason)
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
	config := session.Config{Limits: session.Limits(f.config.Limits), Peers: f.config.Peers, Request: m}
	opened := new(wire.Session)
	w, err := f.startWorker(ctx, "Open", config, opened)
	if err != nil {
		f.leave()
		f.config.Logger.Error("starting a worker", "client", caller(ctx), "error", err)
		return nil, err
	}
	if opened.Error != nil {
		go func() {
			_ = w.stop()
			f.leave()
		}()
		return opened, nil
	}
	var route transport.Route
	rand.Read(route[:])
	opened.Route = route[:]
	f.mu.Lock()
	f.workers[route] = w
	f.mu.Unlock()
	w.log.Info("session started", "client", caller(ctx), "device", string(opened.Info.Spec))
	go f.supervise(route, w)
	return opened, nil
}

// seat takes one of the places that Limits.Clients allows, which leave gives back.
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
