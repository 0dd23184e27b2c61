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
	c.in = bufio.NewReaderSize(watched{c}, gatherBytes)
	c.out = bufio.NewWriterSize(watched{c}, gatherBytes)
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

// watched reads and writes without the buffers, and fails after a silence.
type watched struct{ *Conn }

func (w watched) Read(p []byte) (int, error) {
	raw := w.Conn.Conn
	if !w.watchReads {
		return raw.Read(p)
	}
	return patiently(raw.SetReadDeadline, raw.Read, p)
}

func (w watched) Write(p []byte) (written int, err error) {
	raw := w.Conn.Conn
	for {
		n, err := patiently(raw.SetWriteDeadline, raw.Write, p[written:])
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
