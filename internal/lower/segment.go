package lower

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// A segment is a run of steps that needs only the device: one op.Graph, and where
// its bindings come from. It does not change once it is built.
type segment struct {
	*shape
	slots  []slot
	shapes []op.Domain
	// varying lists the slots that hold a variable or a temporary.
	varying []int
	// touches lists the first use of each kind of each piece of memory, in order.
	touches []touch
	after   []*schedule.Task
	err     error

	last atomic.Pointer[binding]
}

// A slot holds an operand or, if that is nil, a value.
type slot struct {
	operand Operand
	value   op.Value
}

// A touch is of a slot, or if that is 0 of use's own range.
type touch struct {
	slot int32
	use  schedule.Use
}

// A shape is an op.Graph, and the claim on what the executor keeps for it.
type shape struct {
	graph *op.Graph
	hold  *schedule.Allocation
	// refs counts the lowerings that have it, and the calls of Do that are using it.
	refs atomic.Int32
}

func (d *Dispatcher) newShape(name string, ops []op.Op) *shape {
	graph, x := &op.Graph{Name: name, Ops: ops, Passes: d.passes}, d.Executor
	s := &shape{graph: graph, hold: d.Hold(func() { x.Release(graph) })}
	runtime.AddCleanup(s, (*schedule.Allocation).CloseLater, s.hold)
	return s
}

func (s *shape) release() {
	if s.refs.Add(-1) == 0 {
		s.hold.Close()
	}
}

// A builder turns steps into the ops of a segment.
type builder struct {
	device *Dispatcher
	seg    *segment
	// slotOf and touched keep slots and touches from being listed twice. Each site
	// has slots of its own, so that it can be built again by itself.
	slotOf  map[Operand]int32
	touched map[touch]bool
	// firstSlot and firstShape are the numbers that seg's tables start after.
	firstSlot, firstShape int
	// unsure counts the loops and branches around the step that may not run.
	unsure int
	sites  []*site
	inSite bool
}

// A site is an outermost Dynamic in a segment. If its new result differs only in
// values, only its slots need to change.
type site struct {
	step                  *Step
	segment               int
	ops                   []op.Op
	touches               []touch
	firstSlot, firstShape int
	unsure                int
}

func newBuilder(d *Dispatcher) *builder {
	return &builder{device: d, seg: new(segment), slotOf: map[Operand]int32{}, touched: map[touch]bool{}}
}

func (b *builder) fail(err error) { b.seg.err = cmp.Or(b.seg.err, err) }

func (b *builder) ops(ops []op.Op, steps []Step) []op.Op {
	for i := range steps {
		ops = b.step(ops, &steps[i])
	}
	return ops
}

func (b *builder) step(ops []op.Op, s *Step) []op.Op {
	b.fail(s.Failure)
	switch {
	case s.Kind == DynamicOp && !b.inSite:
		return b.site(ops, s)
	case s.Kind == DynamicOp:
		return b.ops(ops, s.Steps)
	case s.Kind != DeviceOp:
		return ops
	}
	o := s.Op
	o.Group, o.Args = s.Env.group, slices.Clone(o.Args)
	if s.Env.lifted && o.Kind != op.CopyOp && o.Kind != op.FillOp {
		b.seg.shapes = append(b.seg.shapes, o.Domain)
		o.Domain = op.Domain{Slot: int32(b.firstShape + len(b.seg.shapes))}
	}
	sig, err := b.device.signature(o.Kernel)
	b.fail(err)
	for i, operand := range s.Operands {
		b.operand(s, &o.Args[i], operand)
	}
	// Reads come first, as an op reads what was there before it.
	for _, reading := range []bool{true, false} {
		for i, operand := range s.Operands {
			if access := o.ArgAccess(i, sig); access&op.Read != 0 == reading {
				b.touch(&o.Args[i], operand, s.Env, access)
			}
		}
	}
	if s.Controls() {
		b.bodies(&o, s)
	} else {
		b.uses(&o, s)
	}
	for i := 0; sig != nil && i < len(sig.Globals); i++ {
		b.note(touch{use: b.device.global(&sig.Globals[i])})
	}
	return append(ops, o)
}

func (b *builder) bodies(o *op.Op, s *Step) {
	unsure := b.unsure
	if o.Kind != op.RepeatOp || o.Domain.Size.X == 0 {
		b.unsure++
	}
	o.Body, o.Else = b.ops(nil, s.Steps), b.ops(nil, s.Other)
	b.unsure = unsure
}

func (b *builder) uses(o *op.Op, s *Step) {
	var operands []Operand
	for _, u := range s.uses() {
		if slice, ok := u.Operand.(*Slice); ok {
			b.note(touch{use: slice.use(u.access())})
			continue
		}
		v := op.Value{ReadOnly: u.ReadOnly}
		b.operand(s, &v, u.Operand)
		b.touch(&v, u.Operand, s.Env, u.access())
		o.Uses, operands = append(o.Uses, v), append(operands, u.Operand)
	}
	if o.Kind == op.CaptureOp {
		o.Capture = newCapture(s.Expr, operands)
	}
}

func (b *builder) site(ops []op.Op, s *Step) []op.Op {
	st := &site{
		step: s, unsure: b.unsure,
		firstSlot: b.firstSlot + len(b.seg.slots), firstShape: b.firstShape + len(b.seg.shapes),
	}
	slotOf, touched, firstTouch := b.slotOf, b.touched, len(b.seg.touches)
	b.slotOf, b.touched, b.inSite = map[Operand]int32{}, map[touch]bool{}, true
	st.ops = b.ops(nil, s.Steps)
	st.touches = slices.Clone(b.seg.touches[firstTouch:])
	b.slotOf, b.touched, b.inSite = slotOf, touched, false
	b.sites = append(b.sites, st)
	return append(ops, st.ops...)
}

// constant replaces a variable that a graph around the step binds.
func constant(o Operand, env *Env) (Operand, *op.Value, error) {
	if v, ok := o.(*Var); ok {
		if c := env.Bound(v); c != nil {
			value, buffer, err := v.resolve(c)
			if buffer != nil {
				return buffer, nil, nil
			}
			return nil, &value, err
		}
	}
	return o, nil, nil
}

// operand makes v stand for o, through a slot if its value may change.
func (b *builder) operand(s *Step, v *op.Value, o Operand) {
	o, scalar, err := constant(o, s.Env)
	b.fail(err)
	value, fixed := *v, o == nil
	if scalar != nil {
		value = *scalar
	} else if buffer, ok := o.(*Buffer); ok {
		value, fixed = buffer.Value, true
		if !s.Env.lifted && b.device.foreign(buffer) {
			b.fail(errForeign(s.name(), buffer))
		}
	}
	value.ReadOnly = v.ReadOnly
	if *v = value; fixed && !s.Env.lifted {
		return
	}
	number := b.slotOf[o]
	if number == 0 {
		if !fixed {
			b.seg.varying = append(b.seg.varying, b.firstSlot+len(b.seg.slots))
		}
		value.ReadOnly = false
		b.seg.slots = append(b.seg.slots, slot{o, value})
		if number = int32(b.firstSlot + len(b.seg.slots)); !fixed {
			b.slotOf[o] = number
		}
	}
	*v = op.Value{Slot: number, ReadOnly: v.ReadOnly}
}

func (b *builder) touch(v *op.Value, o Operand, env *Env, access op.Access) {
	if o, _, _ = constant(o, env); o == nil {
		return
	}
	if buffer, ok := o.(*Buffer); ok && v.Slot == 0 {
		b.note(touch{use: buffer.use(access)})
	} else {
		b.note(touch{v.Slot, schedule.Use{Access: access}})
	}
}

func (b *builder) note(t touch) {
	// What may not be written keeps its old content, spoiled or not.
	if b.unsure > 0 {
		t.use.Access |= op.Read
	}
	if !b.touched[t] {
		b.touched[t], b.seg.touches = true, append(b.seg.touches, t)
	}
}

func errForeign(name string, b *Buffer) error {
	return &op.ArgumentError{
		Kernel: name, Want: "memory of the device that runs it",
		Got: fmt.Sprintf("%s, which is on another device: Copy it first", b.Memory.Name()),
	}
}

func sameOps(a, b []op.Op) bool {
	return slices.EqualFunc(a, b, func(x, y op.Op) bool {
		return x.Kind == y.Kind && x.Group == y.Group && x.Domain == y.Domain && x.Capture == y.Capture && sameKernel(&x, &y) &&
			slices.Equal(x.Args, y.Args) && slices.Equal(x.Uses, y.Uses) && sameOps(x.Body, y.Body) && sameOps(x.Else, y.Else)
	})
}

func sameKernel(x, y *op.Op) bool {
	switch x.Kind {
	case op.ForOp:
		return x.For.Key == y.For.Key
	case op.LaunchOp:
		// A kernel of a program with a bad setting has none.
		p, q := x.Kernel.Program, y.Kernel.Program
		return x.Kernel.Name == y.Kernel.Name && (p == q || p != nil && q != nil && p.Key() == q.Key())
	default:
		return true
	}
}
