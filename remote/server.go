package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/pinning"
	"github.com/kernflow/kernflow/remote/internal/session"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// maxRequestBytes limits what anybody can make the server itself read.
const maxRequestBytes = 16 << 10

// Server lends this machine's devices. It opens none itself: each client's work runs
// in a process of its own, a worker, which is this program started again. See
// [IsWorker].
type Server struct {
	config   ServerConfig
	url      string
	listener net.Listener
	front    *grpc.Server
	health   *health.Server
	metrics  metrics

	// alive ends when the server is closed, and takes the workers with it.
	alive context.Context
	kill  context.CancelFunc
	// seats holds one element for each client.
	seats chan struct{}

	mu       sync.Mutex
	draining bool
	// clients counts those who are being served, or are about to be.
	clients sync.WaitGroup
	workers map[transport.Route]*workerProcess

	listing sync.Mutex
	devices *wire.DeviceList
}

// NewServer returns a server that owns listener. Clients may connect at once, and
// are answered when [Server.Serve] is called.
func NewServer(listener net.Listener, config ServerConfig) (*Server, error) {
	if err := config.complete(listener.Addr()); err != nil {
		return nil, err
	}
	address, err := pinning.Address(config.Advertise, listener.Addr())
	if err != nil {
		return nil, err
	}
	s := &Server{
		config: config, listener: listener, health: health.NewServer(),
		url:   formatURL(address, config.Identity.Token, pinning.Pin(config.Identity.Certificate.Leaf)),
		seats: make(chan struct{}, config.Limits.Clients), workers: map[transport.Route]*workerProcess{},
	}
	if _, err := parseURL(s.url); err != nil {
		return nil, fmt.Errorf("kernflow: %q is not a host and a port that a URL can hold", address)
	}
	s.alive, s.kill = context.WithCancel(context.Background())
	s.front = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(pinning.Serving(config.Identity.Certificate))),
		grpc.ConnectionTimeout(transport.Patience), grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxRequestBytes), grpc.MaxConcurrentStreams(16),
		// The pings are the heartbeat of a client that waits for a slow driver.
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: 2 * transport.Heartbeat, Timeout: config.Limits.Silence, MaxConnectionIdle: time.Minute,
		}),
	)
	wire.RegisterFrontServer(s.front, front{Server: s})
	grpc_health_v1.RegisterHealthServer(s.front, s.health)
	return s, nil
}

// URL returns what [Open] takes: the address, the token and the certificate's pin.
// It is a secret.
func (s *Server) URL() string { return s.url }

// Serve answers clients. After [Server.Shutdown] or [Server.Close] it returns nil.
func (s *Server) Serve() error {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer s.Close()
	for {
		conn, err := s.listener.Accept()
		switch {
		case err == nil:
			handlers.Go(func() { s.route(conn) })
		case s.alive.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("kernflow: serving: %w", err)
		default:
			// Descriptors may have run out, and will come back.
			s.config.Logger.Warn("accepting a connection", "error", err)
			time.Sleep(transport.Heartbeat / 10)
		}
	}
}

// route gives a new connection to the worker that it names, or else to the front.
func (s *Server) route(conn net.Conn) {
	defer context.AfterFunc(s.alive, func() { conn.Close() })()
	route, unrouted, err := transport.ReadRoute(conn)
	s.mu.Lock()
	w := s.workers[route]
	s.mu.Unlock()
	switch {
	case err == nil && unrouted != nil:
		transport.ServeConn(s.front, unrouted)
	case err != nil || w == nil:
		conn.Close()
	default:
		if err := w.Hand(conn); err != nil {
			w.log.Warn("handing a connection to a worker", "error", err)
		}
	}
}

// Devices lists the devices as clients see them. It loads no driver in this process.
func (s *Server) Devices(ctx context.Context) ([]kf.DeviceInfo, error) {
	list, err := s.listDevices(ctx)
	if err != nil {
		return nil, fmt.Errorf("kernflow: listing the server's devices: %w", err)
	}
	return *op.Twin[[]kf.DeviceInfo](new(list.Decode())), nil
}

func (s *Server) listDevices(ctx context.Context) (*wire.DeviceList, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	if s.devices != nil {
		return s.devices, nil
	}
	list := new(wire.DeviceList)
	w, err := s.startWorker(ctx, "Devices", session.Limits(s.config.Limits), list)
	if err != nil {
		return nil, err
	}
	_ = w.stop()
	s.devices = list
	return list, nil
}

// Clients returns the number of clients that have a device open.
func (s *Server) Clients() int { return len(s.seats) }

// Shutdown drains the server: it fails health checks and refuses new clients, waits
// for the others to close their devices, and then closes. If ctx ends first, it
// closes at once and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.drain()
	s.config.Logger.Info("draining", "clients", s.Clients())
	spared := context.AfterFunc(ctx, s.kill)
	s.clients.Wait()
	defer s.Close()
	if !spared() {
		return ctx.Err()
	}
	return nil
}

func (s *Server) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.health.Shutdown()
}

// Close stops the server and its workers at once. Their clients' work fails with
// [kf.ErrDeviceLost].
func (s *Server) Close() error {
	s.drain()
	s.kill()
	s.listener.Close()
	s.front.Stop()
	s.clients.Wait()
	// Whoever is listing devices has a worker too.
	s.listing.Lock()
	defer s.listing.Unlock()
	return nil
}
