// Package transport makes the connections of remote devices: pinned TLS, routes that
// lead through a server's one port to a worker, and parallel bulk transfers.
//
// It imports packages ir and wire.
package transport

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"time"

	"github.com/kernflow/kernflow/internal/pinning"
)

// The protocols that a worker speaks, by their names in TLS.
const (
	CommandProtocol = "h2"
	BulkProtocol    = "kernflow-bulk"
)

const (
	// Heartbeat is how often a worker tells those who wait for it that it is alive.
	Heartbeat = time.Second
	// Patience is the silence after which they give it up, and the time that a
	// connection has to say what it wants.
	Patience = 7 * time.Second
)

// Route names a worker of a server.
type Route [16]byte

// A connection to a worker starts with routeMark and the route, and goes on in TLS.
// The route is in hex, so that whoever tells a worker where to connect cannot make
// it say anything to another kind of service.
const routeMark = 'K'

// Endpoint is how to reach a worker.
type Endpoint struct {
	Address string
	Route   Route
	Pin     string
}

// Dial connects to the worker.
func (e Endpoint) Dial(ctx context.Context, protocol string) (net.Conn, error) {
	config := pinning.Pinned(e.Pin)
	config.NextProtos = []string{protocol}
	return Dial(ctx, e.Address, hex.AppendEncode([]byte{routeMark}, e.Route[:]), config)
}

// Dial sends preamble and then starts TLS. From then on, a read that gets nothing
// for Patience fails.
func Dial(ctx context.Context, address string, preamble []byte, config *tls.Config) (net.Conn, error) {
	raw, err := (&net.Dialer{Timeout: Patience}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(&Conn{Conn: raw, watchReads: true}, config)
	if _, err = raw.Write(preamble); err == nil {
		err = conn.HandshakeContext(ctx)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

// Sort reads the start of a new connection. It returns the route, and reads nothing
// beyond it. If there is none, it returns the connection as if nothing had been read.
func Sort(conn net.Conn) (route Route, unrouted net.Conn, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return route, nil, err
	}
	var start [1 + 2*len(route)]byte
	if _, err := io.ReadFull(conn, start[:1]); err != nil {
		return route, nil, err
	}
	if start[0] != routeMark {
		unrouted = &rewound{conn, start[:1]}
	} else if _, err = io.ReadFull(conn, start[1:]); err == nil {
		_, err = hex.Decode(route[:], start[1:])
	}
	return route, unrouted, errors.Join(err, conn.SetReadDeadline(time.Time{}))
}

type rewound struct {
	net.Conn
	start []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.start) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.start)
	c.start = c.start[n:]
	return n, nil
}
