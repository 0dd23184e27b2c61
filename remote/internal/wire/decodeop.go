package wire

import (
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

var forms = map[op.Kind]form{
	op.ForOp: {-1, 0}, op.LaunchOp: {-1, 0}, op.CopyOp: {2, 0}, op.FillOp: {2, 0},
	op.RepeatOp: {0, 1}, op.WhileOp: {1, 1}, op.IfOp: {1, 2},
}

// op decodes an op of a graph with these slots. One that stands alone has noSlots.
func (d *Decoder) op(m *Op, slots *op.Slots, depth int) op.Op {
	o := op.Op{Kind: op.Kind(min(m.Kind, 0xff)), Group: string(m.Group)}
	f, known := forms[o.Kind]
	needsGraph := f.bodies > 0
	wrongArgs := f.args >= 0 && len(m.Args) != f.args
	wrongBodies := f.bodies < 1 && len(m.Body) > 0 || f.bodies < 2 && len(m.Otherwise) > 0
	var err error
	switch {
	case !known || needsGraph && slots == noSlots:
		err = fmt.Errorf("there is no op of kind %d here", m.Kind)
	case wrongArgs || wrongBodies:
		err = fmt.Errorf("an op of kind %d has the wrong number of parts", m.Kind)
	case depth > MaxDepth:
		err = fmt.Errorf("ops nest more than %d deep", MaxDepth)
	case o.Kind == op.ForOp:
		o.For, err = d.ForKernels.At(m.Kernel)
	case o.Kind == op.LaunchOp:
		o.Kernel, err = d.Kernels.At(m.Kernel)
	}
	d.fail(err)
	if slot := m.Domain.GetSlot(); slot != 0 {
		o.Domain.Slot = d.slot(slot, len(slots.Domains))
	} else if m.Domain != nil {
		o.Domain = d.domain(m.Domain)
	}
	operand := func(v *Value) op.Value { return d.operand(v, len(slots.Values)) }
	o.Args, o.Uses = each(m.Args, operand), each(m.Uses, operand)
	o.Body, o.Else = d.ops(m.Body, slots, depth+1), d.ops(m.Otherwise, slots, depth+1)
	return o
}

func (d *Decoder) ops(list []*Op, slots *op.Slots, depth int) []op.Op {
	return each(list, func(m *Op) op.Op { return d.op(m, slots, depth) })
}

// slot decodes the number of one of so many slots, which count from 1. It gives 0 for any other.
func (d *Decoder) slot(slot uint32, slots int) int32 {
	if slot == 0 || int64(slot) > int64(slots) {
		d.fail(fmt.Errorf("slot %d is not among the %d there are", slot, slots))
		return 0
	}
	return int32(slot)
}

// operand decodes a value of an op that may refer to so many slots.
func (d *Decoder) operand(m *Value, slots int) op.Value {
	if m.Slot != 0 {
		return op.Value{Slot: d.slot(m.Slot, slots), ReadOnly: m.ReadOnly}
	}
	v := d.value(m)
	if v.Buffer.IsTemp() {
		d.fail(errors.New("a temporary is outside a graph's slots"))
	}
	v.ReadOnly = m.ReadOnly
	return v
}

// value decodes only the fields that the value's kind gives a meaning.
func (d *Decoder) value(m *Value) op.Value {
	t := op.Type{Class: op.Class(min(m.Class, 0xff)), Size: m.Size}
	isStruct := t.Class == op.Struct && t.Size > 0 && t.Size <= MaxElementBytes
	v := op.Value{Kind: op.ValueKind(min(m.Kind, 0xff))}
	valid := false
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
		aligned := (isNumber(t) || isStruct) && v.Off%int64(t.Size) == 0 && v.Len%int64(t.Size) == 0
		insideTemp := v.Buffer.IsTemp() && v.Off != 0
		valid = aligned && !insideTemp && min(v.Off, v.Len, v.End()) >= 0
	case op.LocalValue:
		v.Len = m.Length
		valid = true
	}
	if !valid {
		d.fail(fmt.Errorf("a value of kind %d, class %d and size %d does not match its content",
			m.Kind, m.Class, m.Size))
	}
	return v
}

func isNumber(t op.Type) bool {
	wide := t.Size == 2 || t.Size == 4 || t.Size == 8
	switch t.Class {
	case op.Int, op.Uint:
		return wide || t.Size == 1
	case op.Float:
		return wide
	default:
		return t == op.Type{Class: op.BFloat, Size: 2}
	}
}

func (d *Decoder) domain(m *Domain) op.Domain {
	if m.Extent > uint32(op.Blocks) {
		d.fail(fmt.Errorf("there is no extent %d", m.Extent))
	}
	return op.Domain{
		Extent: op.Extent(m.Extent), Size: op.Dim{X: m.X, Y: m.Y, Z: m.Z},
		Threads: op.Dim{X: m.ThreadsX, Y: m.ThreadsY, Z: m.ThreadsZ}, SharedBytes: m.SharedBytes,
	}
}
