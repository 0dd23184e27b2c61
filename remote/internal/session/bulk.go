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

// serveLane answers chunks until the other end goes, or is refused.
func (s *session) serveLane(l *transport.Lane) {
	defer l.Close()
	stranger := time.AfterFunc(transport.Patience, func() { l.Close() })
	defer stranger.Stop()
	for {
		chunk := new(wire.Chunk)
		if l.Receive(chunk) != nil {
			return
		}
		err := s.admit(chunk)
		if err == nil {
			stranger.Stop()
			err = s.staging.with(func(room []byte) error { return s.serveChunk(l, chunk, room[:chunk.Range.GetLength()]) })
		}
		if err != nil {
			_ = l.Send(&wire.ChunkReply{Error: wire.NewError(err)}, nil)
			return
		}
	}
}

func (s *session) admit(chunk *wire.Chunk) error {
	switch r := chunk.Range.IR(); {
	case r.Len < 0 || r.Len > transport.MaxChunkBytes:
		return fmt.Errorf("kernflow: a chunk has at most %d bytes, not %d", transport.MaxChunkBytes, r.Len)
	case wire.SameSecret(chunk.Secret, s.key) || !chunk.Write && s.tickets.spend(chunk.Secret, r):
		return nil
	default:
		return errors.New("kernflow: the key or the ticket is wrong, or is not good for this memory")
	}
}

// serveChunk fails only if the lane does.
func (s *session) serveChunk(l *transport.Lane, chunk *wire.Chunk, data []byte) error {
	stop := keepWaiting(l)
	if chunk.Write {
		if err := l.Fill(data); err != nil {
			stop()
			return err
		}
	}
	err := s.move(chunk.Write, chunk.Range.IR(), data)
	stop()
	if chunk.Write || err != nil {
		data = nil
	}
	return l.Send(&wire.ChunkReply{Error: wire.NewError(err)}, data)
}

// keepWaiting tells the other end that a slow device, or data that is still on its
// way, is not a silent link.
func keepWaiting(l *transport.Lane) (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(transport.Heartbeat, func() {
		defer close(stopped)
		for l.Send(&wire.ChunkReply{Pending: true}, nil) == nil {
			select {
			case <-done:
				return
			case <-time.After(transport.Heartbeat):
			}
		}
	})
	return func() {
		if !timer.Stop() {
			close(done)
			<-stopped
		}
	}
}

// staging lends host memory for one chunk. It grows to as many as are in use at
// once, which the limits on connections and on pulls bound.
type staging struct {
	x op.Executor
	// users is held for reading by those who borrow.
	users  sync.RWMutex
	closed bool

	mu    sync.Mutex
	idle  [][]byte
	frees []func()
}

func (s *staging) with(use func(room []byte) error) error {
	s.users.RLock()
	defer s.users.RUnlock()
	room, err := s.take()
	if err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, room)
	}()
	return use(room)
}

func (s *staging) take() (room []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fmt.Errorf("%w device", op.ErrClosed)
	}
	if last := len(s.idle) - 1; last >= 0 {
		room, s.idle = s.idle[last], s.idle[:last]
		return room, nil
	}
	room, free, err := s.x.AllocHost(transport.MaxChunkBytes)
	if err == nil {
		s.frees = append(s.frees, free)
	}
	return room, err
}

func (s *staging) close() {
	s.users.Lock()
	defer s.users.Unlock()
	s.closed = true
	for _, free := range s.frees {
		free()
	}
}
