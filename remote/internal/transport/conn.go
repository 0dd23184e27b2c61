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

// Conn lies under TLS. It can gather TLS records, each of which would otherwise cost
// a system call.
type Conn struct {
	net.Conn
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
	c.in = bufio.NewReaderSize(c.Conn, gatherBytes)
	c.out = bufio.NewWriterSize(watchedWrites{c.Conn}, gatherBytes)
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.in != nil {
		return c.in.Read(p)
	}
	return c.Conn.Read(p)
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

// watchedReads fail after a silence. They are for the end that dialled, which reads only
// when it expects an answer or a heartbeat.
type watchedReads struct{ net.Conn }

func (w watchedReads) Read(p []byte) (int, error) {
	return patiently(w.SetReadDeadline, w.Conn.Read, p)
}

// watchedWrites fail when the other end stops taking them.
type watchedWrites struct{ net.Conn }

func (w watchedWrites) Write(p []byte) (written int, err error) {
	for {
		n, err := patiently(w.SetWriteDeadline, w.Conn.Write, p[written:])
		written += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
	}
}

// patiently repeats a read or a write until it moves a byte, or Patience has passed. It
// counts that in several waits, as one may pass while this process is suspended.
func patiently(setDeadline func(time.Time) error, move func([]byte) (int, error), p []byte) (int, error) {
	const waits = 4
	for range waits {
		if err := setDeadline(time.Now().Add(Patience / waits)); err != nil {
			return 0, err
		}
		if n, err := move(p); n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errSilent
}
