// Package lower turns what a user writes into jobs for the engine. It gives
// variables their values, calls Dynamic functions, and cuts a graph into pieces
// that need only the device and pieces that need the host.
//
// It imports packages engine, executor, hazard and ir.
package lower

import (
	"context"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Kind says what a Node does.
type Kind uint8

// The kinds of Node.
const (
	DeviceOp Kind = iota + 1 // Op; a loop or a branch has Body and Else
	UploadOp                 // Operands are the memory and a *Slice
	DownloadOp
	HostOp
	RecordOp
	AwaitOp
	GroupOp // Body, with Name, Uses and After applied to all of it
	DynamicOp
	GraphOp
)

// Expr is an op as its user wrote it. It does not change once it is made.
type Expr struct {
	Kind Kind
	// Op is a DeviceOp without its Uses and its bodies. For other kinds only its
	// Args are set.
	Op op.Op
	// Operands has an entry for each of Op.Args, nil where that is the whole value.
	Operands []Operand
	// Err is what is wrong with the node, reported when it is run.
	Err error
	*Detail
}

// Detail holds what a plain launch does not need.
type Detail struct {
	Name       string
	Body, Else []*Expr
	Uses       []Use
	After      *schedule.Task
	Host       func(context.Context) error
	Event      *schedule.Event
	Dynamic    func(*Reader) *Expr
	// Capture is called with the memory of each of its pointers.
	Capture func(stream uintptr, capturing bool, pointer func(Operand) (uintptr, error)) error

	Graph    *Graph
	Bindings []Binding
	Serial   bool

	// evaluated is the last result of Dynamic.
	evaluated atomic.Pointer[evaluation]
	// ran says that a loop or a branch has been given to Do, and own is its graph
	// once it has been given again.
	ran atomic.Bool
	own atomic.Pointer[Graph]
}

// Operand is a *Buffer, *Var, *Temp or *Slice.
type Operand interface{ operand() }

// Use is an operand that is no argument.
type Use struct {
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

// Temp is scratch memory.
type Temp struct {
	Type  op.Type
	Bytes int64
	Err   error
	leases
}

// Slice is a Go slice, as bytes.
type Slice struct {
	Bytes   []byte
	Address int64
}

func (*Buffer) operand() {}
func (*Var) operand()    {}
func (*Temp) operand()   {}
func (*Slice) operand()  {}

// NewExpr returns a node with room for n arguments. For a usual launch that is one
// allocation, and no larger than it need be.
func NewExpr(kind Kind, n int) (node *Expr) {
	var values []op.Value
	var operands []Operand
	switch {
	case n <= 3:
		all := new(roomy[[3]op.Value, [3]Operand])
		node, values, operands = &all.Expr, all.values[:n], all.operands[:n]
	case n == 4:
		all := new(roomy[[4]op.Value, [4]Operand])
		node, values, operands = &all.Expr, all.values[:], all.operands[:]
	case n <= 8:
		all := new(roomy[[8]op.Value, [8]Operand])
		node, values, operands = &all.Expr, all.values[:n], all.operands[:n]
	default:
		node, values, operands = new(Expr), make([]op.Value, n), make([]Operand, n)
	}
	node.Kind, node.Op.Args, node.Operands = kind, values, operands
	return node
}

type roomy[Values, Operands any] struct {
	Expr
	operands Operands
	values   Values
}

// Set gives argument i an operand.
func (n *Expr) Set(i int, o Operand) {
	n.Operands[i] = o
	if b, ok := o.(*Buffer); ok {
		readOnly := n.Op.Args[i].ReadOnly
		n.Op.Args[i] = b.Value
		n.Op.Args[i].ReadOnly = readOnly
	}
}

// Controls reports whether the node is a loop or a branch.
func (n *Expr) Controls() bool { return n.Kind == DeviceOp && n.Op.Kind >= op.RepeatOp }

// Label is the node's own name.
func (n *Expr) Label() string {
	switch n.Kind {
	case DeviceOp:
		if n.Op.Kind == op.CaptureOp {
			return n.Name
		}
		return n.Op.Name()
	case UploadOp:
		return "upload"
	case DownloadOp:
		return "download"
	case RecordOp:
		return "record " + n.Event.Name
	case AwaitOp:
		return "await " + n.Event.Name
	default:
		return n.Name
	}
}

func (b *Buffer) use(access op.Access) schedule.Use {
	return schedule.Use{Memory: b.Memory, Lo: b.Value.Off, Hi: b.Value.End(), Access: access}
}

func (s *Slice) use(access op.Access) schedule.Use {
	u := schedule.Use{Lo: s.Address, Hi: s.Address + int64(len(s.Bytes)), Access: access}
	if access&op.Write != 0 && len(s.Bytes) > 0 {
		u.Go = &s.Bytes[0]
	}
	return u
}

func (u Use) access() op.Access {
	if u.ReadOnly {
		return op.Read
	}
	return op.ReadWrite
}
