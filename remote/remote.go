// Package remote opens devices of other machines, and lends this machine's.
//
// A remote device is an ordinary [kf.Device]:
//
//	dev, err := remote.Open(ctx, os.Getenv("KERNFLOW_REMOTE"), "cuda")
//
// The URL comes from "kernflow serve", or from [Server.URL]. Whoever has it can run
// code on the server, so it is a secret. No error of this package quotes it.
package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/pinning"
	"github.com/kernflow/kernflow/remote/internal/client"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

var (
	// ErrRefused reports a wrong token, or a server of another protocol version.
	ErrRefused = errors.New("kernflow: refused by the server")
	// ErrBusy reports a server that is full or draining. Another may serve, or this
	// one later.
	ErrBusy = errors.New("kernflow: the server takes no more clients")
)

// Option changes how a server is reached, or its device opened.
type Option func(*options)

type options struct {
	token  string
	roots  *x509.CertPool
	device []kf.Option
}

// WithToken gives the token apart from the URL, and replaces any that is in it.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// WithRootCAs trusts these authorities, and not the system's, when the URL has no pin.
func WithRootCAs(roots *x509.CertPool) Option { return func(o *options) { o.roots = roots } }

// WithDeviceOptions passes on options of [kf.Open], such as [kf.WithChecks] and
// [kf.WithPasses]. Those for caches have no effect, as the server compiles.
func WithDeviceOptions(opts ...kf.Option) Option {
	return func(o *options) { o.device = append(o.device, opts...) }
}

// Open opens a device of the server at url. spec is as for [kf.Open], and the empty
// spec leaves the choice to the server.
//
// If the server dies or the link goes silent, all unfinished and later work fails
// with [kf.ErrDeviceLost] within ten seconds. Then close the device and open another.
func Open(ctx context.Context, url, spec string, opts ...Option) (*kf.Device, error) {
	t, err := newTarget(url, opts)
	if err != nil {
		return nil, err
	}
	connect := func(spec string, cfg device.Config) (x op.Executor, err error) {
		var session *wire.Session
		err = t.call(ctx, func(ctx context.Context, front wire.FrontClient, address string) (err error) {
			request := &wire.OpenRequest{Protocol: wire.Protocol, Spec: []byte(spec), Checks: cfg.Checks}
			session, err = front.Open(ctx, request)
			if err == nil && session.Error == nil {
				x, err = client.Attach(ctx, address, session)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		return x, session.Error.Err()
	}
	return kf.Open(ctx, spec, append(slices.Clip(t.device), func(c *device.Config) { c.Connect = connect })...)
}

// Devices lists the devices of the server at url. Their Memory is what the server
// allows one client.
func Devices(ctx context.Context, url string, opts ...Option) ([]kf.DeviceInfo, error) {
	t, err := newTarget(url, opts)
	if err != nil {
		return nil, err
	}
	var list *wire.DeviceList
	err = t.call(ctx, func(ctx context.Context, front wire.FrontClient, _ string) (err error) {
		list, err = front.Devices(ctx, &wire.DevicesRequest{Protocol: wire.Protocol})
		return err
	})
	return *op.Twin[[]kf.DeviceInfo](new(list.Decode())), err
}

// call connects to the server for fn, and tells it the IP address that answered:
// behind a name there may be several servers.
func (t *target) call(ctx context.Context, fn func(context.Context, wire.FrontClient, string) error) error {
	config := pinning.Pinned(t.pin)
	if t.pin == "" {
		config = &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: t.roots}
	}
	config.NextProtos = []string{transport.CommandProtocol}
	config.ServerName, _, _ = net.SplitHostPort(t.address)
	conn, err := transport.Dial(ctx, t.address, nil, config)
	if err != nil {
		return t.explain(ctx, err)
	}
	defer conn.Close()
	front, err := transport.NewClient(conn)
	if err != nil {
		return t.explain(ctx, err)
	}
	defer front.Close()
	return t.explain(ctx, fn(wire.WithSecret(ctx, t.token), wire.NewFrontClient(front), conn.RemoteAddr().String()))
}

func (t *target) explain(ctx context.Context, err error) error {
	s, fromServer := status.FromError(err)
	code := s.Code()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case code == codes.Unauthenticated || code == codes.FailedPrecondition:
		return fmt.Errorf("%w at %s: %s", ErrRefused, t.address, s.Message())
	case code == codes.Unimplemented:
		return fmt.Errorf("%w at %s: it does not speak version %d of kernflow's protocol",
			ErrRefused, t.address, wire.Protocol)
	case code == codes.Aborted:
		return fmt.Errorf("%w: %s: %s", ErrBusy, t.address, s.Message())
	case fromServer:
		return fmt.Errorf("kernflow: the server at %s: %s", t.address, s.Message())
	default:
		return fmt.Errorf("kernflow: the server at %s: %w", t.address, err)
	}
}
