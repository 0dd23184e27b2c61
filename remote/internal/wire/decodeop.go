package wire

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/kernflow/kernflow/internal/op"
)

// A form is what an op of some kind is made of.
type form struct {
	// args is the number of arguments, or -1 if a kernel decides.
	args int
	// bodies is the number of lists of ops in it.
	bodies int
}

var forms = map[uint32]form{
	uint32(op.ForOp): {-1, 0}, uint32(op.LaunchOp): {-1, 0}, uint32(op.CopyOp): {2, 0}, uint32(op.FillOp): {2, 0},
	uint32(op.RepeatOp): {0, 1}, uint32(op.WhileOp): {1, 1}, uint32(op.IfOp): {1, 2},
}

// op decodes an op of g, or if that is nil one that stands alone.
func (d *Decoder) op(m *Op, o *op.Op, g *HeldGraph, depth int) (err error) {
	f, known := forms[m.Kind]
	switch {
	case !known || g == nil && f.bodies > 0:
		return fmt.Errorf("there is no op of kind %d here", m.Kind)
	case f.args >= 0 && len(m.Args) != f.args || f.bodies < 1 && len(m.Body) > 0 || f.bodies < 2 && len(m.Otherwise) > 0:
		return fmt.Errorf("an op of kind %d has the wrong number of parts", m.Kind)
	case depth > MaxDepth:
		return fmt.Errorf("ops nest more than %d deep", MaxDepth)
	}
	o.Kind, o.Group = op.Kind(m.Kind), string(m.Group)
	switch o.Kind {
	case op.ForOp:
		o.For, err = d.ForKernel(m.Kernel)
	case op.LaunchOp:
		o.Kernel, err = d.Kernel(m.Kernel)
	}
	if err != nil {
		return err
	}
	slots := noBindings
	if g != nil {
		slots = g.Bindings
	}
	var errs [5]error
	o.Domain, errs[0] = m.Shape.use(len(slots.Domains))
	o.Args, errs[1] = uses(m.Args, len(slots.Values))
	o.Uses, errs[2] = uses(m.Uses, len(slots.Values))
	o.Body, errs[3] = d.ops(m.Body, g, depth+1)
	o.Else, errs[4] = d.ops(m.Otherwise, g, depth+1)
	return cmp.Or(errs[:]...)
}

func (d *Decoder) ops(list []*Op, g *HeldGraph, depth int) ([]op.Op, error) {
	if len(list) == 0 {
		return nil, nil
	}
	ops := make([]op.Op, len(list))
	for i, m := range list {
		if err := d.op(m, &ops[i], g, depth); err != nil {
			return nil, err
		}
	}
	return ops, nil
}

func errSlot(slot uint32, slots int) error {
	return fmt.Errorf("slot %d is not among the %d there are", slot, slots)
}

// uses decodes the values of an op that may refer to so many slots.
func uses(list []*Value, slots int) (values []op.Value, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	values = make([]op.Value, len(list))
	for i, m := range list {
		v := &values[i]
		if int64(m.Slot) > int64(slots) {
			return nil, errSlot(m.Slot, slots)
		} else if m.Slot != 0 {
			v.Slot = int32(m.Slot)
		} else if *v, err = m.content(); err != nil {
			return nil, err
		} else if v.Buffer.IsTemp() {
			return nil, errors.New("a temporary is outside a graph's slots")
		}
		v.ReadOnly = m.ReadOnly
	}
	return values, nil
}

// content returns only the fields that the value's kind gives a meaning.
func (m *Value) content() (op.Value, error) {
	t := op.Type{Class: op.Class(min(m.Class, 0xff)), Size: m.Size}
	isStruct := t.Class == op.Struct && t.Size > 0 && t.Size <= MaxElementBytes
	v, valid := op.Value{Kind: op.ValueKind(min(m.Kind, 0xff))}, false
	switch v.Kind {
	case 0:
		// An argument of no use is refused by name when its op is checked.
		valid = true
	case op.NumberValue:
		v.Type, v.Bits = t, m.Bits
		valid = isNumber(t) && bits.Len64(v.Bits) <= 8*int(t.Size)
	case op.StructValue:
		v.Type, v.Data = t, string(m.Data)
		valid = isStruct && len(v.Data) == int(t.Size)
	case op.MemoryValue:
		v.Type, v.Range = t, op.Range{Buffer: op.BufferID(m.Buffer), Off: m.Offset, Len: m.Length}
		valid = (isNumber(t) || isStruct) && min(v.Off, v.Len, v.End()) >= 0 &&
			v.Off%int64(t.Size) == 0 && v.Len%int64(t.Size) == 0 && (v.Off == 0 || !v.Buffer.IsTemp())
	case op.LocalValue:
		v.Len, valid = m.Length, true
	}
	if !valid {
		return v, fmt.Errorf("a value of kind %d, class %d and size %d does not match its content", m.Kind, m.Class, m.Size)
	}
	return v, nil
}

func isNumber(t op.Type) bool {
	switch wide := t.Size == 2 || t.Size == 4 || t.Size == 8; t.Class {
	case op.Int, op.Uint:
		return wide || t.Size == 1
	case op.Float:
		return wide
	default:
		return t == op.Type{Class: op.BFloat, Size: 2}
	}
}

// use decodes the shape of an op that may refer to so many slots.
func (m *Shape) use(slots int) (op.Domain, error) {
	switch {
	case m == nil:
		return op.Domain{}, nil
	case int64(m.Slot) > int64(slots):
		return op.Domain{}, errSlot(m.Slot, slots)
	case m.Slot != 0:
		return op.Domain{Slot: int32(m.Slot)}, nil
	default:
		return m.content()
	}
}

func (m *Shape) content() (op.Domain, error) {
	if m.Extent > uint32(op.Blocks) {
		return op.Domain{}, fmt.Errorf("there is no extent %d", m.Extent)
	}
	return op.Domain{
		Extent: op.Extent(m.Extent), Size: op.Dim{X: m.X, Y: m.Y, Z: m.Z},
		Threads: op.Dim{X: m.ThreadsX, Y: m.ThreadsY, Z: m.ThreadsZ}, SharedBytes: m.SharedBytes,
	}, nil
}
