package remote_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/pinning"
	"github.com/kernflow/kernflow/remote"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

const token = "a-token:with/odd@characters"

func serveWithToken(t *testing.T) server {
	return serve(t, remote.ServerConfig{Identity: remote.Identity{Token: token}})
}

// dialFront is a plain gRPC client.
func dialFront(t *testing.T, s server) *grpc.ClientConn {
	_, pin, _ := strings.Cut(s.URL(), "pin=")
	conn := must(grpc.NewClient(must(remote.Address(s.URL())), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(pinning.Pinned(pin)))))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func hasCode(t *testing.T, err error, want codes.Code, mention string) {
	t.Helper()
	if status.Code(err) != want || !strings.Contains(err.Error(), mention) {
		t.Errorf("the error is %v, want code %v and %q", err, want, mention)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s, ctx := serveWithToken(t), t.Context()
	address := must(remote.Address(s.URL()))
	unpinned, pin, _ := strings.Cut(s.URL(), "?pin=")
	for _, test := range []struct {
		url      string
		sentinel error
		mention  string
	}{
		{strings.Replace(s.URL(), "odd", "even", 1), remote.ErrRefused, "token is wrong"},
		{unpinned + "?pin=" + strings.Repeat("0", len(pin)), nil, "does not match the pin"},
		{unpinned, nil, "certificate"},
		{unpinned + "?pn=" + pin, nil, "malformed pin"},
		{unpinned + "?pin=" + pin[1:], nil, "malformed pin"},
		{"kernflow://" + address + "?pin=" + pin, nil, "no token"},
		{strings.Replace(s.URL(), "kernflow:", "http:", 1), nil, "malformed"},
		{strings.Replace(s.URL(), "odd", "%", 1), nil, "malformed"},
		{"", nil, "empty"},
	} {
		for _, err := range []error{errorOf(remote.Open(ctx, test.url, "cpu")), errorOf(remote.Devices(ctx, test.url))} {
			if fails(t, err, test.sentinel, test.mention); err != nil && strings.Contains(err.Error(), "a-token") {
				t.Errorf("an error quotes the token: %v", err)
			}
		}
	}
	fails(t, errorOf(remote.Open(ctx, s.URL(), "abacus")), kf.ErrNoDevice, "abacus")

	front, authorised := wire.NewFrontClient(dialFront(t, s)), wire.WithSecret(ctx, token)
	hasCode(t, errorOf(front.Open(ctx, &wire.OpenRequest{Protocol: wire.Protocol})), codes.Unauthenticated, "token")
	hasCode(t, errorOf(front.Open(authorised, &wire.OpenRequest{Protocol: 99})), codes.FailedPrecondition, "version 99")
	hasCode(t, errorOf(front.Open(authorised, &wire.OpenRequest{Spec: make([]byte, 1<<20)})), codes.ResourceExhausted, "larger than max")
	for _, greeting := range []string{"GET / HTTP/1.1\r\n\r\n", "K" + strings.Repeat("0", 32), "K" + strings.Repeat("?", 32)} {
		conn := must(net.Dial("tcp", address))
		must(io.WriteString(conn, greeting))
		if answer, _ := io.ReadAll(conn); len(answer) > 0 {
			t.Errorf("%q is answered with %q", greeting, answer)
		}
		conn.Close()
	}

	works(t, open(t, " kernflow://"+address+"/?pin="+strings.ToUpper(pin)+"\r\n", remote.WithToken(token)))
	if log := s.log.String(); strings.Contains(log, "a-token") || !strings.Contains(log, "client refused") {
		t.Errorf("the log quotes the token, or lacks the refusals")
	}
}

func TestWorkerRefusals(t *testing.T) {
	t.Parallel()
	s, ctx := serveWithToken(t), t.Context()
	front := wire.NewFrontClient(dialFront(t, s))
	send := func(secret func(*wire.Session) string, batch wire.Batch) error {
		session := must(front.Open(wire.WithSecret(ctx, token), &wire.OpenRequest{Protocol: wire.Protocol, Spec: []byte("cpu")}))
		endpoint := transport.Endpoint{Address: must(remote.Address(s.URL())), Route: transport.Route(session.Route), Pin: session.Pin}
		// A refusal must not look like a broken link to the next chunk.
		bulk := transport.NewBulk(ctx, endpoint, token)
		for range 2 {
			fails(t, bulk.Move(false, new(wire.Range).Decode(), 0, nil), nil, "key or the ticket is wrong")
		}
		conn := must(transport.NewClient(must(endpoint.Dial(ctx, transport.CommandProtocol))))
		defer conn.Close()
		stream := must(wire.NewWorkerClient(conn).Run(wire.WithSecret(ctx, secret(session)), grpc.ForceCodecV2(wire.Codec())))
		_ = stream.SendMsg(&batch)
		for {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	}
	key := (*wire.Session).GetKey
	hasCode(t, send(func(*wire.Session) string { return token }, nil), codes.Unauthenticated, "key is wrong")
	hasCode(t, send(key, wire.Batch("nonsense")), codes.InvalidArgument, "not a list of commands")
	hasCode(t, send(key, make(wire.Batch, wire.MaxMessageBytes+1)), codes.ResourceExhausted, "larger than max")
	works(t, open(t, s.URL()))
}

func TestOwnCertificate(t *testing.T) {
	t.Parallel()
	own := must(pinning.NewCertificate())
	template := *own.Leaf
	template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	der := must(x509.CreateCertificate(nil, &template, &template, own.Leaf.PublicKey, own.PrivateKey))
	s := serve(t, remote.ServerConfig{Identity: remote.Identity{Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: own.PrivateKey}}})
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	unpinned, _, _ := strings.Cut(s.URL(), "?")
	works(t, open(t, unpinned, remote.WithRootCAs(roots)))
}

func TestSecretsInFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	for _, saved := range []string{"abc", "\xef\xbb\xbfabc\r\n", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		ok(os.WriteFile(file, []byte(saved), 0o644))
		if got := must(remote.ReadSecret(file)); got != "abc" {
			t.Errorf("%q is read as %q", saved, got)
		}
	}
	if err := errorOf(remote.ReadSecret("kernflow://a-token@127.0.0.1")); err == nil || strings.Contains(err.Error(), "a-token") {
		t.Errorf("a URL in place of its file gives %v", err)
	}
	fails(t, errorOf(remote.LoadIdentity(file)), nil, file)
	fails(t, remote.WriteSecret(filepath.Dir(file), "abc"), nil, "not a plain file")
}

func TestDrain(t *testing.T) {
	t.Parallel()
	s, ctx := serve(t, remote.ServerConfig{}), t.Context()
	health := grpc_health_v1.NewHealthClient(dialFront(t, s))
	serving := func() bool {
		return must(health.Check(ctx, &grpc_health_v1.HealthCheckRequest{})).Status == grpc_health_v1.HealthCheckResponse_SERVING
	}
	if !serving() {
		t.Error("a new server is not healthy")
	}
	dev, drained := open(t, s.URL()), make(chan error, 1)
	go func() { drained <- s.Shutdown(ctx) }()
	eventually(t, "health checks fail", func() bool { return !serving() })
	fails(t, errorOf(remote.Open(ctx, s.URL(), "cpu")), remote.ErrBusy, "draining")
	works(t, dev)
	ok(dev.Close())
	ok(<-drained)
	if n := s.metric("session_failures_total"); n != 0 {
		t.Errorf("%d sessions failed", n)
	}
}

func TestDrainGivesUp(t *testing.T) {
	t.Parallel()
	s := serve(t, remote.ServerConfig{})
	dev := open(t, s.URL())
	futures := pending(dev)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	fails(t, s.Shutdown(over), context.Canceled)
	isLost(t, dev, futures)
}

func TestWorkersEnvironment(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	s := serve(t, remote.ServerConfig{Env: []string{"KERNFLOW_CACHE=" + cache, "KERNFLOW_DEVICE=cpu"}})
	dev := must(remote.Open(t.Context(), s.URL(), ""))
	defer dev.Close()
	works(t, dev)
	if entries := must(kf.OpenCache(cache).List()); len(entries) == 0 || dev.Info().Spec != "cpu" {
		t.Errorf("the device is %s, and the cache has %d entries", dev.Info().Spec, len(entries))
	}
}

func TestWorkerThatDoesNotStart(t *testing.T) {
	t.Parallel()
	s := serve(t, remote.ServerConfig{Command: []string{filepath.Join(t.TempDir(), "absent")}})
	fails(t, errorOf(remote.Open(t.Context(), s.URL(), "cpu")), nil, "absent")
	s = serve(t, remote.ServerConfig{Env: []string{"GOMEMLIMIT=nonsense"}})
	fails(t, errorOf(remote.Devices(t.Context(), s.URL())), nil, "ended as it started")
	fails(t, errorOf(remote.Open(t.Context(), s.URL(), "cpu")), nil, "ended as it started")
	if s.Clients() != 0 {
		t.Error("a failed start keeps its seat")
	}
}

func TestSourceNeedNotBeUTF8(t *testing.T) {
	t.Parallel()
	dev := open(t, serve(t, remote.ServerConfig{}).URL())
	x := must(kf.Alloc[int32](dev, 1))
	dev.Do(kf.Group("caf\xe9", kf.For("latin", "int& y", "y = 3; // caf\xe9").Each(x)))
	holds(t, x, []int32{3})
	err := dev.Do(kf.For("wrong", "int& y", "y = absent; // caf\xe9").Each(x)).Wait(t.Context())
	if _, typed := errors.AsType[*kf.CompileError](err); !typed {
		t.Errorf("the error is %v, want a CompileError", err)
	}
}
