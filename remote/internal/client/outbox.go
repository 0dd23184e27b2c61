package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/kernflow/kernflow/remote/internal/wire"
)

const (
	// After a message that nobody waits for, commands gather for linger, or until
	// they are eagerBytes. A message costs as much as several commands.
	linger, eagerBytes = 100 * time.Microsecond, 8 << 10
	// Past fullBytes, whoever adds a command waits for the link.
	fullBytes = 4 * wire.MaxBatchBytes
)

// An outbox gathers commands in one order, for a goroutine of its own to send.
type outbox struct {
	alive  context.Context
	stream grpc.ClientStream
	wake   chan struct{}
	// heard counts the bytes that the worker is known to have read.
	heard atomic.Int64
	// sending is held from taking a batch until gRPC has it. Under mu it is only tried.
	sending sync.Mutex

	mu      sync.Mutex
	room    sync.Cond
	encoder wire.Encoder
	// taken counts the bytes before those in the encoder.
	taken int64
	// idle says that the sender must be woken, and urgent that somebody waits for
	// what is in the batch.
	idle, urgent bool
	// closed is set under mu, and may be read without it.
	closed atomic.Bool
}

func (o *outbox) init(alive context.Context, stream grpc.ClientStream) {
	o.alive, o.stream = alive, stream
	o.wake = make(chan struct{}, 1)
	o.room.L = &o.mu
}

// end counts the bytes that have been added. It is called with mu held.
func (o *outbox) end() int64 { return o.taken + int64(len(o.encoder.Batch)) }

// add has encode add commands, and sends them soon.
func (o *outbox) add(encode func(*wire.Encoder) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.encoder.Batch) >= fullBytes && o.alive.Err() == nil {
		o.room.Wait()
	}
	if o.alive.Err() != nil {
		return context.Cause(o.alive)
	}
	o.encoder.Trim()
	err := encode(&o.encoder)
	if o.idle || len(o.encoder.Batch) >= eagerBytes {
		o.signal()
	}
	return err
}

func (o *outbox) signal() {
	o.idle = false
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// hurry sends at once what has been added. Waking the sender can take a third of a
// round trip, so the caller sends if the worker has read nearly all: gRPC then has
// room, and cannot make it wait.
func (o *outbox) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	batch := &o.encoder.Batch
	if len(*batch) == 0 {
		return
	}
	hasRoom := o.end()-o.heard.Load() <= eagerBytes && !o.closed.Load()
	if hasRoom && o.sending.TryLock() {
		defer o.sending.Unlock()
		_ = o.stream.SendMsg(batch)
		o.taken = o.end()
		*batch = (*batch)[:0]
		return
	}
	o.urgent = true
	o.signal()
}

// close ends the stream after what has been added.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed.Store(true)
	o.signal()
}

// take swaps the batch for an empty one.
func (o *outbox) take(spare wire.Batch) (batch wire.Batch, lingers, closed bool) {
	if cap(spare) > 2*fullBytes {
		spare = nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case <-o.wake:
	default:
	}
	o.taken = o.end()
	batch, o.encoder.Batch = o.encoder.Batch, spare[:0]
	lingers = len(batch) > 0 && !o.urgent
	o.idle = !lingers
	o.urgent = false
	o.room.Broadcast()
	return batch, lingers, o.closed.Load()
}

// send leaves errors to the receiver, which gets their cause.
func (o *outbox) send() {
	defer o.take(nil)
	timer := time.NewTimer(linger)
	defer timer.Stop()
	var batch, message wire.Batch
	for {
		var lingers, closed bool
		o.sending.Lock()
		batch, lingers, closed = o.take(batch)
		for rest := batch; len(rest) > 0; {
			message, rest = rest.Cut()
			_ = o.stream.SendMsg(&message)
		}
		o.sending.Unlock()
		if closed {
			_ = o.stream.CloseSend()
			return
		}
		var lingered <-chan time.Time
		if lingers {
			timer.Reset(linger)
			lingered = timer.C
		}
		select {
		case <-o.wake:
		case <-lingered:
		case <-o.alive.Done():
			return
		}
	}
}
