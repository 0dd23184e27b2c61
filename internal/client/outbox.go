package client

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/kernflow/kernflow/internal/wire"
)

const (
	// After a message that nobody waits for, commands gather for linger, or until
	// they are eagerBytes. A message costs as much as several commands.
	linger, eagerBytes = 100 * time.Microsecond, 8 << 10
	// Past fullBytes, whoever adds a command waits for the link.
	fullBytes = 4 * wire.MaxBatchBytes
)

// An outbox gathers commands in one order, for one goroutine to send.
type outbox struct {
	alive context.Context
	wake  chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	encoder wire.Encoder
	// idle says that the sender must be woken, and urgent that somebody waits for
	// what is in the batch.
	idle, urgent, closed bool
}

func (o *outbox) init(alive context.Context) {
	o.alive, o.wake, o.room.L = alive, make(chan struct{}, 1), &o.mu
}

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
	err := o.encoder.Trim()
	if err == nil {
		err = encode(&o.encoder)
	}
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

// hurry sends at once what has been added.
func (o *outbox) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.encoder.Batch) > 0 {
		o.urgent = true
		o.signal()
	}
}

// close ends the stream after what has been added.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.signal()
}

func (o *outbox) closing() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closed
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
	batch, o.encoder.Batch = o.encoder.Batch, spare[:0]
	lingers = len(batch) > 0 && !o.urgent
	o.idle, o.urgent = !lingers, false
	o.room.Broadcast()
	return batch, lingers, o.closed
}

// send leaves errors to the receiver, which gets their cause.
func (o *outbox) send(stream grpc.ClientStream) {
	defer o.take(nil)
	timer := time.NewTimer(linger)
	defer timer.Stop()
	var batch, message wire.Batch
	for {
		var lingers, closed bool
		batch, lingers, closed = o.take(batch)
		for rest := batch; len(rest) > 0; {
			message, rest = rest.Cut()
			_ = stream.SendMsg(&message)
		}
		if closed {
			_ = stream.CloseSend()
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
