package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kernflow/kernflow/remote"
)

// baselineVariable makes this program the other end of the baselines, and names the
// file of its certificate.
const baselineVariable = "KERNFLOW_BENCH_BASELINE"

var echo = grpc.ServiceDesc{ServiceName: "bench.Echo", Streams: []grpc.StreamDesc{{
	StreamName: "Echo", ClientStreams: true, ServerStreams: true,
	Handler: func(_ any, stream grpc.ServerStream) (err error) {
		for m := new(emptypb.Empty); err == nil; {
			if err = stream.RecvMsg(m); err == nil {
				err = stream.SendMsg(m)
			}
		}
		return err
	},
}}}

// serveBaselines prints its two addresses, and serves until its input ends.
func serveBaselines(identity string) error {
	id, err := remote.LoadIdentity(identity)
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{id.Certificate}}
	calls, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	bytes, err := tls.Listen("tcp", "127.0.0.1:0", config)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	server.RegisterService(&echo, nil)
	fmt.Println(calls.Addr(), bytes.Addr())
	ended := make(chan error)
	go func() { ended <- server.Serve(calls) }()
	go func() { ended <- receive(bytes) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

// receive reads runs of bytes into memory, and acknowledges each.
func receive(listener net.Listener) error {
	conn, err := listener.Accept()
	var data []byte
	for err == nil {
		var size int64
		if binary.Read(conn, binary.LittleEndian, &size) != nil {
			return nil
		}
		data = slices.Grow(data[:0], int(size))[:size]
		if _, err = io.ReadFull(conn, data); err == nil {
			_, err = conn.Write([]byte{0})
		}
	}
	return err
}

type baselines struct {
	health grpc_health_v1.HealthClient
	stream grpc.ClientStream
	bytes  net.Conn
	// closers run last first.
	closers []func() error
}

func startBaselines() (*baselines, error) {
	b := new(baselines)
	if err := b.start(); err != nil {
		b.close()
		return nil, fmt.Errorf("starting the baselines: %w", err)
	}
	return b, nil
}

func (b *baselines) start() error {
	dir, err := os.MkdirTemp("", "kernflow-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	identity := filepath.Join(dir, "identity")
	id, err := remote.LoadIdentity(identity)
	if err != nil {
		return err
	}
	calls, bytes, err := b.spawn(identity)
	if err != nil {
		return err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "kernflow"}
	config.RootCAs.AddCert(id.Certificate.Leaf)
	if b.bytes, err = tls.Dial("tcp", bytes, config); err != nil {
		return err
	}
	conn, err := grpc.NewClient(calls, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if err != nil {
		return err
	}
	b.closers, b.health = append(b.closers, b.bytes.Close, conn.Close), grpc_health_v1.NewHealthClient(conn)
	b.stream, err = conn.NewStream(context.Background(), &echo.Streams[0], "/bench.Echo/Echo")
	return err
}

func (b *baselines) spawn(identity string) (calls, bytes string, err error) {
	program, err := os.Executable()
	if err != nil {
		return "", "", err
	}
	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), baselineVariable+"="+identity), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return "", "", err
	}
	b.closers = append(b.closers, cmd.Wait, in.Close)
	_, err = fmt.Fscanln(out, &calls, &bytes)
	return calls, bytes, err
}

func (b *baselines) close() {
	for _, closer := range slices.Backward(b.closers) {
		_ = closer()
	}
}

func (b *baselines) call() error {
	_, err := b.health.Check(context.Background(), &grpc_health_v1.HealthCheckRequest{})
	return err
}

func (b *baselines) pingPong() error {
	m := new(emptypb.Empty)
	return errors.Join(b.stream.SendMsg(m), b.stream.RecvMsg(m))
}

func (b *baselines) send(data []byte) error {
	if err := binary.Write(b.bytes, binary.LittleEndian, int64(len(data))); err != nil {
		return err
	}
	if _, err := b.bytes.Write(data); err != nil {
		return err
	}
	_, err := io.ReadFull(b.bytes, make([]byte, 1))
	return err
}
