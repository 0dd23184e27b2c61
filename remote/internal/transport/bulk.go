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
	// Lanes is how many connections move bulk data to or from one worker.
	Lanes = 8
	// MaxChunkBytes is the most that a lane moves before it waits for an answer.
	MaxChunkBytes = 4 << 20
	minChunkBytes = 256 << 10
	// maxHeadBytes limits the messages on a lane.
	maxHeadBytes = 64 << 10
)

// Lane is one end of a bulk connection: messages, with raw bytes between them.
// Encrypting is what limits a connection, and gRPC would add two copies to that.
type Lane struct {
	conn  net.Conn
	under *Conn
	in    *bufio.Reader
}

// NewLane takes a TLS connection over a Conn, after its handshake.
func NewLane(conn net.Conn) *Lane { return &Lane{conn, gather(conn), bufio.NewReaderSize(conn, 16)} }

// Send sends a message, and then data.
func (l *Lane) Send(m proto.Message, data []byte) error {
	if _, err := protodelim.MarshalTo(l.conn, m); err != nil {
		return err
	}
	if _, err := l.conn.Write(data); err != nil {
		return err
	}
	return l.under.flush()
}

// Receive reads a message.
func (l *Lane) Receive(m proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxHeadBytes}.UnmarshalFrom(l.in, m)
}

// Fill reads the bytes that follow a message.
func (l *Lane) Fill(data []byte) error {
	_, err := io.ReadFull(l.in, data)
	return err
}

// Close does not wait for the other end.
func (l *Lane) Close() error { return l.under.Close() }

// BrokenError is a failure of the network, as opposed to a worker's answer.
type BrokenError struct{ Err error }

func (e *BrokenError) Error() string { return e.Err.Error() }

// Bulk moves data to and from a worker. It dials lanes as it needs them, and
// closes them when its context ends.
type Bulk struct {
	ctx      context.Context
	endpoint Endpoint
	secret   string
	// busy counts the lanes in use, and idle holds the others.
	busy chan struct{}
	idle chan *Lane
}

// NewBulk takes a session's key, or a ticket.
func NewBulk(ctx context.Context, e Endpoint, secret string) *Bulk {
	return &Bulk{ctx, e, secret, make(chan struct{}, Lanes), make(chan *Lane, Lanes)}
}

// InChunks cuts a length into chunks, and moves up to Lanes of them at once.
func InChunks(length int64, move func(offset, length int64) error) error {
	size := min(max(length/(2*Lanes), minChunkBytes), MaxChunkBytes)
	var next atomic.Int64
	var lanes errgroup.Group
	for range min((length+size-1)/size, Lanes) {
		lanes.Go(func() error {
			for at := next.Add(size) - size; at < length; at = next.Add(size) - size {
				if err := move(at, min(size, length-at)); err != nil {
					next.Store(length)
					return err
				}
			}
			return nil
		})
	}
	return lanes.Wait()
}

// Move writes or reads one chunk, at an offset in r.
func (b *Bulk) Move(write bool, r op.Range, offset int64, data []byte) error {
	b.busy <- struct{}{}
	defer func() { <-b.busy }()
	l, err := b.lane()
	if err != nil {
		return &BrokenError{err}
	}
	r.Off, r.Len = r.Off+offset, int64(len(data))
	refusal, err := l.exchange(&wire.Chunk{Secret: b.secret, Write: write, Range: wire.NewRange(r)}, data)
	if err == nil && refusal == nil {
		b.idle <- l
		return nil
	}
	// A worker may hang up after a refusal.
	l.Close()
	if err != nil {
		return &BrokenError{err}
	}
	return refusal.Err()
}

func (b *Bulk) lane() (*Lane, error) {
	select {
	case l := <-b.idle:
		return l, nil
	default:
	}
	conn, err := b.endpoint.Dial(b.ctx, BulkProtocol)
	if err != nil {
		return nil, err
	}
	l := NewLane(conn)
	context.AfterFunc(b.ctx, func() { l.Close() })
	return l, nil
}

func (l *Lane) exchange(chunk *wire.Chunk, data []byte) (*wire.Error, error) {
	out, in := data, []byte(nil)
	if !chunk.Write {
		out, in = in, out
	}
	if err := l.Send(chunk, out); err != nil {
		return nil, err
	}
	for {
		var reply wire.ChunkReply
		switch err := l.Receive(&reply); {
		case err != nil || reply.Error != nil:
			return reply.Error, err
		case !reply.Pending:
			return nil, l.Fill(in)
		}
	}
}
