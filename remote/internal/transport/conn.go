package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

var errSilent = fmt.Errorf("the link has been silent for %v", Patience)

// Conn lies under TLS. It can notice silence, and can gather TLS records, each of
// which would otherwise cost a system call.
type Conn struct {
	net.Conn
	// watchReads is set at the end that dialled, which reads only when it expects
	// an answer or a heartbeat.
	watchReads bool

	// in and out are nil until gather is called.
	in *bufio.Reader
	// mu is for TLS, which may write from inside a read or a close.
	mu  sync.Mutex
	out *bufio.Writer
}

const gatherBytes = 256 << 10

// gather returns the Conn under conn, and has it keep writes until flush. The other
// end must take those without pause, or count as silent.
func gather(conn net.Conn) *Conn {
	c := conn.(*tls.Conn).NetConn().(*Conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in, c.out = bufio.NewReaderSize(watched{c}, gatherBytes), bufio.NewWriterSize(watched{c}, gatherBytes)
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.in != nil {
		return c.in.Read(p)
	}
	return watched{c}.Read(p)
}

func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out != nil {
		return c.out.Write(p)
	}
	return c.Conn.Write(p)
}

func (c *Conn) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Flush()
}

type watched struct{ *Conn }

// Silence is counted in several waits, as one may have passed while this process
// was suspended.
const waits = 4

func (w watched) Read(p []byte) (int, error) {
	raw := w.Conn.Conn
	if !w.watchReads {
		return raw.Read(p)
	}
	for range waits {
		if err := raw.SetReadDeadline(time.Now().Add(Patience / waits)); err != nil {
			return 0, err
		}
		if n, err := raw.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errSilent
}

func (w watched) Write(p []byte) (written int, err error) {
	raw := w.Conn.Conn
	for silent := 0; silent < waits; silent++ {
		if err := raw.SetWriteDeadline(time.Now().Add(Patience / waits)); err != nil {
			return written, err
		}
		n, err := raw.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n > 0 {
			silent = -1
		}
	}
	return written, errSilent
}

// Listener gives a server the connections that were accepted elsewhere.
type Listener struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

// NewListener returns a listener that claims to be at address.
func NewListener(address net.Addr) *Listener {
	return &Listener{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Offer waits until conn is accepted, or closes it if the listener is closed.
func (l *Listener) Offer(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.address }
