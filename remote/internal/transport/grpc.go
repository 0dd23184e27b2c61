package transport

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// NewClient makes a gRPC client of a connection whose TLS handshake is done, so that a
// failed handshake keeps its cause. The client never connects again.
func NewClient(conn net.Conn, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	once := listenOnce(conn)
	return grpc.NewClient("passthrough:///kernflow", append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return once.Accept() }),
	)...)
}

// ServeConn has server answer conn in the background, or closes conn if server has stopped.
func ServeConn(server *grpc.Server, conn net.Conn) {
	_ = server.Serve(listenOnce(conn)) // It returns at the second Accept, and the connection lives on.
}

// A onceListener gives out one connection that was made elsewhere.
type onceListener chan net.Conn

func listenOnce(conn net.Conn) onceListener {
	l := make(onceListener, 1)
	l <- conn
	close(l)
	return l
}

func (l onceListener) Accept() (net.Conn, error) {
	if conn, first := <-l; first {
		return conn, nil
	}
	return nil, errors.New("the server has closed the connection")
}

func (l onceListener) Close() error {
	if conn, unused := <-l; unused {
		return conn.Close()
	}
	return nil
}

func (onceListener) Addr() net.Addr { return &net.TCPAddr{} }
