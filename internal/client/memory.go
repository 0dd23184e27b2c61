package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/kernflow/kernflow/internal/cpu"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
	"github.com/kernflow/kernflow/internal/link"
	"github.com/kernflow/kernflow/internal/wire"
)

// Alloc implements executor.Executor.
func (x *Executor) Alloc(bytes int64) (ir.BufferID, error) {
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Alloc{Alloc: bytes}})
	return ir.BufferID(a.GetBuffer()), err
}

// Free implements executor.Executor. A session that has ended has freed everything.
func (x *Executor) Free(id ir.BufferID) {
	_ = x.tell(&wire.Command{Kind: &wire.Command_FreeBuffer{FreeBuffer: uint64(id)}})
}

// AllocHost implements executor.Executor. All memory is as fast to a network, and
// the cpu back end refuses more than this machine has.
func (x *Executor) AllocHost(bytes int64) ([]byte, func(), error) {
	host, err := cpu.Backend.Open(0, nil)
	if err != nil {
		return nil, nil, err
	}
	return host.AllocHost(bytes)
}

// Write implements executor.Executor.
func (x *Executor) Write(dst ir.Range, src []byte) error {
	if dst.Len > executor.MaxQueuedTransfer {
		return x.move(true, dst, src)
	}
	_, err := x.ask(&wire.Call{Kind: &wire.Call_Write{Write: wire.NewUpload(dst, src)}})
	return err
}

// Read implements executor.Executor.
func (x *Executor) Read(dst []byte, src ir.Range) error {
	if src.Len > executor.MaxQueuedTransfer {
		return x.move(false, src, dst)
	}
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Read{Read: wire.NewRange(src)}})
	copy(dst, a.GetData())
	return err
}

func (x *Executor) move(write bool, r ir.Range, data []byte) error {
	err := link.InChunks(r.Len, func(offset, length int64) error { return x.bulk.Move(write, r, offset, data[offset:][:length]) })
	if _, broken := errors.AsType[*link.BrokenError](err); broken {
		return x.lose(fmt.Errorf("moving %d bytes: %w", r.Len, err))
	}
	return err
}

// retryTime keeps every copy from waiting for a connection that cannot be made.
const retryTime = 5 * time.Minute

// CopyFrom implements executor.Executor: this worker pulls from the other, with a
// ticket. A small copy takes fewer round trips through this process.
func (x *Executor) CopyFrom(dst ir.Range, peer executor.Executor, src ir.Range) (bool, error) {
	other, ok := peer.(*Executor)
	if !ok || src.Len <= executor.MaxQueuedTransfer {
		return false, nil
	}
	from := other.endpoint
	x.mu.Lock()
	hopeless := time.Since(x.unreachable[from.Address]) < retryTime
	x.mu.Unlock()
	if hopeless {
		return false, nil
	}
	granted, err := other.ask(&wire.Call{Kind: &wire.Call_Grant{Grant: wire.NewRange(src)}})
	if err != nil {
		return false, err
	}
	a, err := x.ask(&wire.Call{Kind: &wire.Call_Pull{Pull: &wire.Pull{
		To: wire.NewRange(dst), From: wire.NewRange(src), Address: from.Address, Route: from.Route[:], Pin: from.Pin, Ticket: granted.Ticket,
	}}})
	_ = other.tell(&wire.Command{Kind: &wire.Command_RevokeTicket{RevokeTicket: granted.Ticket}})
	if a.GetUnreachable() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.unreachable[from.Address] = time.Now()
		return false, nil
	}
	return err == nil, err
}
