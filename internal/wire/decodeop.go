package wire

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/kernflow/kernflow/internal/ir"
)

// A form is what an op of some kind is made of.
type form struct {
	// args is the number of arguments, or -1 if a kernel decides.
	args int
	// bodies is the number of lists of ops in it.
	bodies int
}

var forms = map[uint32]form{
	uint32(ir.ForOp): {-1, 0}, uint32(ir.LaunchOp): {-1, 0}, uint32(ir.CopyOp): {2, 0}, uint32(ir.FillOp): {2, 0},
	uint32(ir.RepeatOp): {0, 1}, uint32(ir.WhileOp): {1, 1}, uint32(ir.IfOp): {1, 2},
}

// op decodes an op of g, or if that is nil one that stands alone.
func (d *Decoder) op(m *Op, op *ir.Op, g *HeldGraph, depth int) (err error) {
	f, known := forms[m.Kind]
	switch {
	case !known || g == nil && f.bodies > 0:
		return fmt.Errorf("there is no op of kind %d here", m.Kind)
	case f.args >= 0 && len(m.Args) != f.args || f.bodies < 1 && len(m.Body) > 0 || f.bodies < 2 && len(m.Otherwise) > 0:
		return fmt.Errorf("an op of kind %d has the wrong number of parts", m.Kind)
	case depth > MaxDepth:
		return fmt.Errorf("ops nest more than %d deep", MaxDepth)
	}
	op.Kind, op.Group = ir.OpKind(m.Kind), string(m.Group)
	switch op.Kind {
	case ir.ForOp:
		op.For, err = d.ForKernel(m.Kernel)
	case ir.LaunchOp:
		op.Kernel, err = d.Kernel(m.Kernel)
	}
	if err != nil {
		return err
	}
	slots := noBindings
	if g != nil {
		slots = g.Bindings
	}
	var errs [5]error
	op.Shape, errs[0] = m.Shape.use(len(slots.Shapes))
	op.Args, errs[1] = uses(m.Args, len(slots.Values))
	op.Uses, errs[2] = uses(m.Uses, len(slots.Values))
	op.Body, errs[3] = d.ops(m.Body, g, depth+1)
	op.Else, errs[4] = d.ops(m.Otherwise, g, depth+1)
	return cmp.Or(errs[:]...)
}

func (d *Decoder) ops(list []*Op, g *HeldGraph, depth int) ([]ir.Op, error) {
	if len(list) == 0 {
		return nil, nil
	}
	ops := make([]ir.Op, len(list))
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
func uses(list []*Value, slots int) (values []ir.Value, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	values = make([]ir.Value, len(list))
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
func (m *Value) content() (ir.Value, error) {
	t := ir.Type{Class: ir.Class(min(m.Class, 0xff)), Size: m.Size}
	isStruct := t.Class == ir.Struct && t.Size > 0 && t.Size <= MaxElementBytes
	v, valid := ir.Value{Kind: ir.ValueKind(min(m.Kind, 0xff))}, false
	switch v.Kind {
	case 0:
		// An argument of no use is refused by name when its op is checked.
		valid = true
	case ir.NumberValue:
		v.Type, v.Bits = t, m.Bits
		valid = isNumber(t) && bits.Len64(v.Bits) <= 8*int(t.Size)
	case ir.StructValue:
		v.Type, v.Data = t, string(m.Data)
		valid = isStruct && len(v.Data) == int(t.Size)
	case ir.MemoryValue:
		v.Type, v.Range = t, ir.Range{Buffer: ir.BufferID(m.Buffer), Off: m.Offset, Len: m.Length}
		valid = (isNumber(t) || isStruct) && min(v.Off, v.Len, v.End()) >= 0 &&
			v.Off%int64(t.Size) == 0 && v.Len%int64(t.Size) == 0 && (v.Off == 0 || !v.Buffer.IsTemp())
	case ir.LocalValue:
		v.Len, valid = m.Length, true
	}
	if !valid {
		return v, fmt.Errorf("a value of kind %d, class %d and size %d does not match its content", m.Kind, m.Class, m.Size)
	}
	return v, nil
}

func isNumber(t ir.Type) bool {
	switch wide := t.Size == 2 || t.Size == 4 || t.Size == 8; t.Class {
	case ir.Int, ir.Uint:
		return wide || t.Size == 1
	case ir.Float:
		return wide
	default:
		return t == ir.Type{Class: ir.BFloat, Size: 2}
	}
}

// use decodes the shape of an op that may refer to so many slots.
func (m *Shape) use(slots int) (ir.Shape, error) {
	switch {
	case m == nil:
		return ir.Shape{}, nil
	case int64(m.Slot) > int64(slots):
		return ir.Shape{}, errSlot(m.Slot, slots)
	case m.Slot != 0:
		return ir.Shape{Slot: int32(m.Slot)}, nil
	default:
		return m.content()
	}
}

func (m *Shape) content() (ir.Shape, error) {
	if m.Extent > uint32(ir.Blocks) {
		return ir.Shape{}, fmt.Errorf("there is no extent %d", m.Extent)
	}
	return ir.Shape{
		Extent: ir.Extent(m.Extent), Size: ir.Dim{X: m.X, Y: m.Y, Z: m.Z},
		Threads: ir.Dim{X: m.ThreadsX, Y: m.ThreadsY, Z: m.ThreadsZ}, SharedBytes: m.SharedBytes,
	}, nil
}
