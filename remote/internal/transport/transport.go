// Package transport makes the connections of remote devices: pinned TLS, routes that
// lead through a server's one port to a worker, and parallel bulk transfers.
package transport

import (
	"bytes"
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
	conn := tls.Client(&Conn{Conn: watchedReads{raw}}, config)
	if _, err = raw.Write(preamble); err == nil {
		err = conn.HandshakeContext(ctx)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

// ReadRoute reads the start of a new connection. It returns the route, and reads nothing
// beyond it. If there is none, it returns the connection as if nothing had been read.
func ReadRoute(conn net.Conn) (route Route, unrouted net.Conn, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return route, nil, err
	}
	var mark [1]byte
	if _, err := io.ReadFull(conn, mark[:]); err != nil {
		return route, nil, err
	}
	if mark[0] == routeMark {
		_, err = io.ReadFull(hex.NewDecoder(io.LimitReader(conn, 2*int64(len(route)))), route[:])
	} else {
		unrouted = rewound{conn, io.MultiReader(bytes.NewReader(mark[:]), conn)}
	}
	return route, unrouted, errors.Join(err, conn.SetReadDeadline(time.Time{}))
}

// A rewound connection gives again what has been read of it.
type rewound struct {
	net.Conn
	whole io.Reader
}

func (c rewound) Read(p []byte) (int, error) { return c.whole.Read(p) }
