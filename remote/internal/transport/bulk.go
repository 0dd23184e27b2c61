package transport

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

const (
	// MaxBulkConns is how many connections move bulk data to or from one worker.
	MaxBulkConns = 8
	// MaxChunkBytes is the most that a connection moves before it waits for an answer.
	MaxChunkBytes = 4 << 20
	minChunkBytes = 256 << 10
	// maxHeadBytes limits the messages on a bulk connection.
	maxHeadBytes = 64 << 10
)

// BulkConn is one end of a bulk connection: messages, with raw bytes between them.
// Encrypting is what limits a connection, and gRPC would add two copies to that.
type BulkConn struct {
	conn  net.Conn
	under *Conn
	in    *bufio.Reader
}

// NewBulkConn takes a TLS connection over a Conn, after its handshake.
func NewBulkConn(conn net.Conn) *BulkConn {
	return &BulkConn{conn, gather(conn), bufio.NewReaderSize(conn, 16)}
}

// Send sends a message, and then data.
func (c *BulkConn) Send(m proto.Message, data []byte) error {
	if _, err := protodelim.MarshalTo(c.conn, m); err != nil {
		return err
	}
	if _, err := c.conn.Write(data); err != nil {
		return err
	}
	return c.under.flush()
}

// Receive reads a message.
func (c *BulkConn) Receive(m proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxHeadBytes}.UnmarshalFrom(c.in, m)
}

// Fill reads the bytes that follow a message.
func (c *BulkConn) Fill(data []byte) error {
	_, err := io.ReadFull(c.in, data)
	return err
}

// Close does not wait for the other end.
func (c *BulkConn) Close() error { return c.under.Close() }

// BrokenError is a failure of the network, as opposed to a worker's answer.
type BrokenError struct{ Err error }

func (e *BrokenError) Error() string { return e.Err.Error() }

// Bulk moves data to and from a worker. It dials connections as it needs them, and
// closes them when its context ends.
type Bulk struct {
	ctx      context.Context
	endpoint Endpoint
	secret   string
	// busy counts the connections in use, and idle holds the others.
	busy chan struct{}
	idle chan *BulkConn
}

// NewBulk takes a session's key, or a ticket.
func NewBulk(ctx context.Context, e Endpoint, secret string) *Bulk {
	return &Bulk{ctx, e, secret, make(chan struct{}, MaxBulkConns), make(chan *BulkConn, MaxBulkConns)}
}

// InChunks cuts a length into chunks, and moves up to MaxBulkConns of them at once.
func InChunks(length int64, move func(offset, length int64) error) error {
	size := min(max(length/(2*MaxBulkConns), minChunkBytes), MaxChunkBytes)
	var next atomic.Int64
	var movers errgroup.Group
	for range min((length+size-1)/size, MaxBulkConns) {
		movers.Go(func() error {
			for at := next.Add(size) - size; at < length; at = next.Add(size) - size {
				if err := move(at, min(size, length-at)); err != nil {
					next.Store(length)
					return err
				}
			}
			return nil
		})
	}
	return movers.Wait()
}

// Move writes or reads one chunk, at an offset in r.
func (b *Bulk) Move(write bool, r op.Range, offset int64, data []byte) error {
	b.busy <- struct{}{}
	defer func() { <-b.busy }()
	c, err := b.conn()
	if err != nil {
		return &BrokenError{err}
	}
	part := op.Range{Buffer: r.Buffer, Off: r.Off + offset, Len: int64(len(data))}
	refusal, err := c.exchange(&wire.Chunk{Secret: b.secret, Write: write, Range: wire.NewRange(part)}, data)
	if err == nil && refusal == nil {
		b.idle <- c
		return nil
	}
	// A worker may hang up after a refusal.
	c.Close()
	if err != nil {
		return &BrokenError{err}
	}
	return refusal.Err()
}

// conn returns an idle connection, or else a new one.
func (b *Bulk) conn() (*BulkConn, error) {
	select {
	case c := <-b.idle:
		return c, nil
	default:
	}
	conn, err := b.endpoint.Dial(b.ctx, BulkProtocol)
	if err != nil {
		return nil, err
	}
	c := NewBulkConn(conn)
	context.AfterFunc(b.ctx, func() { c.Close() })
	return c, nil
}

func (c *BulkConn) exchange(chunk *wire.Chunk, data []byte) (refusal *wire.Error, err error) {
	var out, in []byte
	if chunk.Write {
		out = data
	} else {
		in = data
	}
	if err := c.Send(chunk, out); err != nil {
		return nil, err
	}
	for {
		var reply wire.ChunkReply
		if err := c.Receive(&reply); err != nil || reply.Error != nil {
			return reply.Error, err
		}
		if !reply.Pending {
			return nil, c.Fill(in)
		}
	}
}
