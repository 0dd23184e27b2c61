package session

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// move writes or reads the client's memory, beside the queues.
func (s *session) move(write bool, r op.Range, data []byte) error {
	return s.buffers.transfer(r, func() error {
		if write {
			s.written.Add(r.Len)
			return s.x.Write(r, data)
		}
		s.read.Add(r.Len)
		return s.x.Read(data, r)
	})
}

// serveBulk answers chunks until the other end goes, or is refused.
func (s *session) serveBulk(c *transport.BulkConn) {
	defer c.Close()
	// A connection has only so long to show a key or a ticket.
	deadline := time.AfterFunc(transport.Patience, func() { c.Close() })
	defer deadline.Stop()
	for {
		chunk := new(wire.Chunk)
		if c.Receive(chunk) != nil {
			return
		}
		err := s.admit(chunk)
		if err == nil {
			deadline.Stop()
			err = s.staging.with(chunk.Range.GetLength(), func(data []byte) error {
				return s.serveChunk(c, chunk, data)
			})
		}
		if err != nil {
			_ = c.Send(&wire.ChunkReply{Error: wire.NewError(err)}, nil)
			return
		}
	}
}

func (s *session) admit(chunk *wire.Chunk) error {
	r := chunk.Range.Decode()
	if r.Len < 0 || r.Len > transport.MaxChunkBytes {
		return fmt.Errorf("kernflow: a chunk has at most %d bytes, not %d", transport.MaxChunkBytes, r.Len)
	}
	if wire.SameSecret(chunk.Secret, s.key) {
		return nil
	}
	if chunk.Write {
		return errNotAdmitted
	}
	return s.tickets.spend(chunk.Secret, r)
}

var errNotAdmitted = errors.New("kernflow: the key or the ticket is wrong, or is not good for this memory")

// serveChunk fails only if the connection does.
func (s *session) serveChunk(c *transport.BulkConn, chunk *wire.Chunk, data []byte) error {
	// A slow device, or data that is still on its way, must not look like a silent link.
	stop := everyHeartbeat(func() { _ = c.Send(&wire.ChunkReply{Pending: true}, nil) })
	if chunk.Write {
		if err := c.Fill(data); err != nil {
			stop()
			return err
		}
	}
	err := s.move(chunk.Write, chunk.Range.Decode(), data)
	stop()
	if chunk.Write || err != nil {
		data = nil
	}
	return c.Send(&wire.ChunkReply{Error: wire.NewError(err)}, data)
}

// maxChunks is how many chunks can be on their way at once.
const maxChunks = maxConnections + maxPulls*transport.MaxBulkConns

// staging lends blocks of host memory, one for each chunk that is on its way.
type staging struct {
	x    op.Executor
	idle chan hostBlock
	// users is held for reading by those who borrow.
	users  sync.RWMutex
	closed bool
}

type hostBlock struct {
	data []byte
	free func()
}

func (s *staging) with(bytes int64, use func([]byte) error) (err error) {
	s.users.RLock()
	defer s.users.RUnlock()
	if s.closed {
		return fmt.Errorf("%w device", op.ErrClosed)
	}
	var block hostBlock
	select {
	case block = <-s.idle:
	default:
		if block.data, block.free, err = s.x.AllocHost(transport.MaxChunkBytes); err != nil {
			return err
		}
	}
	defer func() { s.idle <- block }()
	return use(block.data[:bytes])
}

func (s *staging) close() {
	s.users.Lock()
	defer s.users.Unlock()
	s.closed = true
	for range len(s.idle) {
		(<-s.idle).free()
	}
}
