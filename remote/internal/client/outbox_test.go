package client

import (
	"errors"
	"testing"

	"google.golang.org/grpc"

	"github.com/kernflow/kernflow/remote/internal/wire"
)

// counted stands for a stream that nobody reads.
type counted struct {
	grpc.ClientStream
	messages, bytes int
}

func (c *counted) SendMsg(m any) error {
	c.messages, c.bytes = c.messages+1, c.bytes+len(*m.(*wire.Batch))
	return nil
}

// No sender runs here, so whatever is sent was sent by its caller.
func TestCallersSendWhatCannotWait(t *testing.T) {
	var o outbox
	stream := new(counted)
	o.init(t.Context(), stream)
	command := func(e *wire.Encoder) error { return e.Add(&wire.Command{Kind: &wire.Command_Mark{Mark: 1}}) }
	launchAndWait := func() {
		if err := errors.Join(o.add(command), o.add(command)); err != nil {
			t.Fatal(err)
		}
		o.hurry()
	}
	for range 3 {
		launchAndWait()
		o.heard.Store(o.end())
	}
	if stream.messages != 3 || len(o.wake) > 0 {
		t.Errorf("callers sent %d messages, and woke the sender %d times", stream.messages, len(o.wake))
	}
	stream.bytes = 0
	for range eagerBytes {
		launchAndWait()
	}
	if stream.bytes > eagerBytes || len(o.wake) == 0 {
		t.Errorf("callers sent %d bytes that nobody has read, and woke the sender %d times", stream.bytes, len(o.wake))
	}
}

func TestPollSendsTheMarkAndReturns(t *testing.T) {
	x := &executor{alive: t.Context(), fences: map[uint64][]*fence{}}
	stream := new(counted)
	x.out.init(x.alive, stream)
	x.near.Store(true)
	f, err := (&queue{x: x, id: 1}).Mark()
	if err != nil || f.Poll(true) || f.Poll(true) || stream.messages != 1 || spinning.Load() {
		t.Fatalf("with no answer, %d messages were sent, and the error is %v", stream.messages, err)
	}
	x.deliver(&wire.Reply{Kind: &wire.Reply_Passed{Passed: &wire.Passed{Queue: 1}}})
	if !f.Poll(true) || f.Wait() != nil || x.out.heard.Load() != int64(stream.bytes) {
		t.Errorf("after the answer, %d bytes of %d count as read", x.out.heard.Load(), stream.bytes)
	}
}
