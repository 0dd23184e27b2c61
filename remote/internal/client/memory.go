package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

func (x *executor) Alloc(bytes int64) (op.BufferID, error) {
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Alloc{Alloc: bytes}})
	return op.BufferID(a.GetBuffer()), err
}

// Free cannot fail, as a session that has ended has freed everything.
func (x *executor) Free(id op.BufferID) {
	_ = x.tell(&wire.Command{Kind: &wire.Command_FreeBuffer{FreeBuffer: uint64(id)}})
}

// AllocHost gives plain memory, which is as fast to a network. The cpu back end
// refuses more than this machine has.
func (x *executor) AllocHost(bytes int64) ([]byte, func(), error) {
	host, err := cpu.Backend.Open(0, nil)
	if err != nil {
		return nil, nil, err
	}
	return host.AllocHost(bytes)
}

func (x *executor) Write(dst op.Range, src []byte) error {
	if dst.Len > op.MaxQueuedTransfer {
		return x.move(true, dst, src)
	}
	_, err := x.ask(&wire.Call{Kind: &wire.Call_Write{Write: wire.NewUpload(dst, src)}})
	return err
}

func (x *executor) Read(dst []byte, src op.Range) error {
	if src.Len > op.MaxQueuedTransfer {
		return x.move(false, src, dst)
	}
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Read{Read: wire.NewRange(src)}})
	copy(dst, a.GetData())
	return err
}

func (x *executor) move(write bool, r op.Range, data []byte) error {
	err := transport.InChunks(r.Len, func(offset, length int64) error {
		return x.bulk.Move(write, r, offset, data[offset:][:length])
	})
	if _, broken := errors.AsType[*transport.BrokenError](err); broken {
		return x.lose(fmt.Errorf("moving %d bytes: %w", r.Len, err))
	}
	return err
}

// retryTime keeps every copy from waiting for a connection that cannot be made.
const retryTime = 5 * time.Minute

// CopyFrom has this worker pull from the other, with a
// ticket. A small copy takes fewer round trips through this process.
func (x *executor) CopyFrom(dst op.Range, peer op.Executor, src op.Range) (bool, error) {
	other, ok := peer.(*executor)
	if !ok || src.Len <= op.MaxQueuedTransfer {
		return false, nil
	}
	from := other.endpoint
	if failed, ok := x.unreachable.Load(from.Address); ok && time.Since(failed.(time.Time)) < retryTime {
		return false, nil
	}
	granted, err := other.ask(&wire.Call{Kind: &wire.Call_Grant{Grant: wire.NewRange(src)}})
	if err != nil {
		return false, err
	}
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Pull{Pull: &wire.Pull{
		To: wire.NewRange(dst), From: wire.NewRange(src),
		Address: from.Address, Route: from.Route[:], Pin: from.Pin, Ticket: granted.Ticket,
	}}})
	_ = other.tell(&wire.Command{Kind: &wire.Command_RevokeTicket{RevokeTicket: granted.Ticket}})
	if a.GetUnreachable() {
		x.unreachable.Store(from.Address, time.Now())
		return false, nil
	}
	return err == nil, err
}
