package transport

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

// ControlVariable is in the environment of a worker, and names its server's socket.
const ControlVariable = "KERNFLOW_WORKER"

// Control is one end of the socket between a server and its worker. The server
// sends one message, and after its answer only connections. Each is a byte, which
// either carries the descriptor or tells the worker to dial the socket again and
// be relayed to.
type Control struct {
	conn *net.UnixConn
	in   *bufio.Reader
	path string

	// These are the server's.
	listener *net.UnixListener
	mu       sync.Mutex
}

// Listen makes the server's end, in a folder that only this user can enter.
func Listen() (*Control, error) {
	dir, err := os.MkdirTemp("", "kernflow")
	if err != nil {
		return nil, err
	}
	c := &Control{path: filepath.Join(dir, "s")}
	if c.listener, err = net.ListenUnix("unix", c.address()); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return c, nil
}

// Path is the value for ControlVariable.
func (c *Control) Path() string { return c.path }

func (c *Control) address() *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: c.path} }

// Accept waits for the worker, until Close.
func (c *Control) Accept() error {
	conn, err := c.listener.AcceptUnix()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, c.in = conn, bufio.NewReader(conn)
	return err
}

// Join makes the worker's end.
func Join(path string) (c *Control, err error) {
	c = &Control{path: path}
	if c.conn, err = net.DialUnix("unix", nil, c.address()); err != nil {
		return nil, err
	}
	c.in = bufio.NewReader(c.conn)
	return c, nil
}

// Send sends a message.
func (c *Control) Send(m proto.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := protodelim.MarshalTo(c.conn, m)
	return err
}

// Receive reads a message.
func (c *Control) Receive(m proto.Message) error { return protodelim.UnmarshalFrom(c.in, m) }

// Await reports whether a message begins within about so much time.
func (c *Control) Await(patience time.Duration) bool {
	for range waits {
		if c.conn.SetReadDeadline(time.Now().Add(patience/waits)) != nil {
			return false
		}
		if _, err := c.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err == nil && c.conn.SetReadDeadline(time.Time{}) == nil
		}
	}
	return false
}

// Hand gives conn to the worker, and closes it here. If it must relay, it returns
// when the connection has ended.
func (c *Control) Hand(conn net.Conn) error {
	defer conn.Close()
	inner, err := c.hand(conn)
	if inner == nil {
		return err
	}
	var both sync.WaitGroup
	for _, ends := range [][2]net.Conn{{conn, inner}, {inner, conn}} {
		both.Go(func() {
			_, _ = io.Copy(ends[0], ends[1])
			ends[0].Close()
		})
	}
	both.Wait()
	return nil
}

func (c *Control) hand(conn net.Conn) (inner net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	deadline := time.Now().Add(Patience)
	if err := errors.Join(c.conn.SetWriteDeadline(deadline), c.listener.SetDeadline(deadline)); err != nil {
		return nil, err
	}
	if sent, err := sendDescriptor(c.conn, conn); sent || err != nil {
		return nil, err
	}
	if _, err := c.conn.Write([]byte{0}); err != nil {
		return nil, err
	}
	return c.listener.Accept()
}

// Take returns the next connection that the server hands over.
func (c *Control) Take() (net.Conn, error) {
	if conn, err := receiveDescriptor(c.conn); conn != nil || err != nil {
		return conn, err
	}
	return net.Dial("unix", c.path)
}

// Close removes the socket. Both ends do, as either may be killed.
func (c *Control) Close() {
	if c.listener != nil {
		c.listener.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		c.conn.Close()
	}
	os.Remove(c.path)
	os.Remove(filepath.Dir(c.path))
}

// StopListening ends the wait for a worker that has ended, and leaves its last
// messages to be read.
func (c *Control) StopListening() { c.listener.Close() }
