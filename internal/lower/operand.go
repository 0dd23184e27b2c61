package lower

import (
	"runtime"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Operand is a *Buffer, *Var, *Temp or *Slice.
type Operand interface{ operand() }

func (*Buffer) operand() {}
func (*Var) operand()    {}
func (*Temp) operand()   {}
func (*Slice) operand()  {}

// varies reports whether an operand may stand for something else at each launch.
func varies(operand Operand) bool {
	_, isVar := operand.(*Var)
	_, isTemp := operand.(*Temp)
	return isVar || isTemp
}

// Declaration is an operand that an op declares, and does not take as an argument.
type Declaration struct {
	Operand
	ReadOnly bool
}

// Buffer is a range of an allocation.
type Buffer struct {
	Value op.Value
	*Owner
}

// Owner is shared by all views of an allocation. Tasks do not refer to it, so it
// becomes garbage when the user can no longer reach the memory.
type Owner struct{ Memory *schedule.Allocation }

// NewBuffer returns the whole of an allocation, which is closed if it becomes
// garbage first.
func NewBuffer(a *schedule.Allocation, t op.Type) *Buffer {
	owner := &Owner{a}
	runtime.AddCleanup(owner, (*schedule.Allocation).CloseLater, a)
	return &Buffer{op.Memory(t, op.Range{Buffer: a.ID, Len: a.Bytes}), owner}
}

func (b *Buffer) use(access op.Access) schedule.Use {
	return schedule.Use{Memory: b.Memory, Lo: b.Value.Off, Hi: b.Value.End(), Access: access}
}

// Slice is a Go slice, as bytes.
type Slice struct {
	Bytes   []byte
	Address int64
}

func (s *Slice) use(access op.Access) schedule.Use {
	u := schedule.Use{Lo: s.Address, Hi: s.Address + int64(len(s.Bytes)), Access: access}
	if access.Writes() && len(s.Bytes) > 0 {
		u.Go = &s.Bytes[0]
	}
	return u
}
