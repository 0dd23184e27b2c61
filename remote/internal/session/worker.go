// Package session is the process that runs one client's work on a server. It takes
// the client's connections from the server and ends their TLS itself, so no data
// passes through the server.
//
// The client's engine has put all work in order, so a worker only runs the queues
// of a local executor. It trusts the client with nothing: see session.
//
// It imports packages executor, ir, link, local and wire.
package session

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/pinning"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

const (
	// maxConnections leaves room for the lanes of many other workers.
	maxConnections = 64 * transport.Lanes
	// A client has this long to connect to its worker.
	attachTime = 3 * transport.Patience
	// A worker keeps so little that it would collect garbage every thousand ops. It
	// holds this many bytes, which it never touches, to make that rarer.
	ballastBytes = 16 << 20
)

// Run serves one client, and returns when the client or the server has gone. A
// kernel may still be running then, so the process must exit. caches says where
// compiled kernels are kept.
func Run(controlPath string, caches device.Config) error {
	// A service manager signals every process of a service. Draining is for the server.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	control, err := transport.Join(controlPath)
	if err != nil {
		return fmt.Errorf("kernflow: a worker cannot reach its server: %w", err)
	}
	defer control.Close()
	start := new(wire.Start)
	if err := control.Receive(start); err != nil {
		// The server has stopped before it needed this worker.
		return nil
	}
	if start.Open == nil {
		return control.Send(&wire.Report{List: listDevices(start)})
	}
	w, opened, err := open(control, start, caches)
	if err != nil {
		return control.Send(&wire.Report{Session: &wire.Session{Error: wire.NewError(err)}})
	}
	if err := control.Send(&wire.Report{Session: opened}); err != nil {
		return err
	}
	return w.serve()
}

func listDevices(start *wire.Start) *wire.DeviceList {
	list := new(wire.DeviceList)
	for _, backend := range device.Backends() {
		for _, d := range backend.Devices {
			d.Memory = allowance(start)(d.Memory)
			list.Devices = append(list.Devices, wire.NewDeviceInfo(d))
		}
	}
	return list
}

type worker struct {
	wire.UnimplementedWorkerServer
	*session
	control *transport.Control
	tls     *tls.Config
	silence time.Duration

	commands *transport.Listener
	attached atomic.Bool
	// ended takes the first reason to end.
	ended chan error
}

func open(control *transport.Control, start *wire.Start, config device.Config) (*worker, *wire.Session, error) {
	certificate, err := pinning.NewCertificate()
	if err != nil {
		return nil, nil, err
	}
	config.Checks, config.MaxBytes = start.Open.Checks, allowance(start)
	x, err := device.Open(string(start.Open.Spec), config)
	if err != nil {
		return nil, nil, err
	}
	s, err := newSession(x, start, rand.Text())
	if err != nil {
		return nil, nil, err
	}
	w := &worker{
		session: s, control: control, tls: pinning.Serving(certificate, transport.CommandProtocol, transport.BulkProtocol),
		silence: time.Duration(start.SilenceNanos), commands: transport.NewListener(&net.UnixAddr{}), ended: make(chan error, 1),
	}
	return w, &wire.Session{Info: wire.NewDeviceInfo(x.Info()), Pin: pinning.Pin(certificate.Leaf), Key: s.key}, nil
}

func (w *worker) end(reason error) {
	select {
	case w.ended <- reason:
	default:
	}
}

func (w *worker) serve() error {
	ballast := make([]byte, ballastBytes)
	defer runtime.KeepAlive(ballast)
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(wire.Codec()), grpc.MaxRecvMsgSize(wire.MaxMessageBytes), grpc.MaxConcurrentStreams(4),
		grpc.StaticStreamWindowSize(wire.WindowBytes), grpc.StaticConnWindowSize(wire.WindowBytes),
		grpc.ConnectionTimeout(transport.Patience),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: w.silence / 2, Timeout: w.silence / 2, MaxConnectionIdle: transport.Patience}),
	)
	wire.RegisterWorkerServer(server, w)
	go func() { w.end(server.Serve(w.commands)) }()
	go w.takeConnections()
	time.AfterFunc(attachTime, func() {
		if !w.attached.Swap(true) {
			w.end(errors.New("kernflow: the client did not connect to its worker"))
		}
	})
	reason := w.reportUntilEnd()

	// This lets the client hear the last word.
	stopped := make(chan struct{})
	go func() {
		server.GracefulStop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(transport.Heartbeat):
	}
	return reason
}

// reportUntilEnd also tells the server that this process does not hang.
func (w *worker) reportUntilEnd() error {
	// A server that has gone is noticed by takeConnections.
	report := func() { _ = w.control.Send(&wire.Report{Usage: w.usage()}) }
	defer report()
	for tick := time.Tick(transport.Heartbeat); ; {
		select {
		case reason := <-w.ended:
			return reason
		case <-tick:
			report()
		}
	}
}

func (w *worker) takeConnections() {
	room := make(chan struct{}, maxConnections)
	for {
		raw, err := w.control.Take()
		if err != nil {
			w.end(fmt.Errorf("kernflow: a worker has lost its server: %w", err))
			return
		}
		select {
		case room <- struct{}{}:
			go func() {
				w.handle(raw)
				<-room
			}()
		default:
			raw.Close()
		}
	}
}

func (w *worker) handle(raw net.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), transport.Patience)
	defer cancel()
	conn := tls.Server(&transport.Conn{Conn: raw}, w.tls)
	switch err := conn.HandshakeContext(ctx); {
	case err == nil && conn.ConnectionState().NegotiatedProtocol == transport.BulkProtocol:
		w.serveLane(transport.NewLane(conn))
	case err == nil && !w.attached.Load():
		w.commands.Offer(conn)
	default:
		raw.Close()
	}
}

// Run implements wire.WorkerServer.
func (w *worker) Run(stream wire.Worker_RunServer) error {
	if !wire.HasSecret(stream.Context(), w.key) || w.attached.Swap(true) {
		return status.Error(codes.Unauthenticated, "the session's key is wrong, or has been used")
	}
	// A kernel that never ends must not keep this from returning.
	result := make(chan error, 1)
	go func() { result <- w.run(stream) }()
	var err error
	select {
	case err = <-result:
	case <-stream.Context().Done():
		err = status.Error(codes.Canceled, "the client has vanished")
	}
	if err != nil {
		w.end(fmt.Errorf("kernflow: a session has ended: %s", status.Convert(err).Message()))
	}
	w.end(nil)
	return err
}
