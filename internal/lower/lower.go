package lower

import (
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// A lowering is a list of steps, cut into pieces. Only sites and the Dynamic steps
// change once it is made, under the lock of their graph.
type lowering struct {
	pieces   []piece
	segments []*segment

	// It holds for as long as these do.
	graphs []*Graph
	copies []copyPlace
	sites  []*site
	// dynamics lists the Dynamic steps that are cut, and so are no sites.
	dynamics []*Step
}

// A piece is one task: the step if that is set, or else a segment. A loop or a
// branch that the host steers has pieces inside it.
type piece struct {
	step       *Step
	segment    int
	body, rest []piece
}

type lowerer struct {
	*lowering
	device *Dispatcher
	name   string
	// earlier holds lowerings whose shapes can serve again.
	earlier []*lowering
}

func (x *expander) lower(name string, steps []Step, earlier []*lowering) *lowering {
	x.device.loadAll(steps)
	l := lowerer{&lowering{graphs: x.graphs, copies: x.copies}, x.device, name, earlier}
	l.pieces = l.cut(steps)
	return l.lowering
}

func (l *lowerer) cut(steps []Step) (pieces []piece) {
	var run []*Step
	flush := func() {
		if len(run) > 0 {
			pieces, run = append(pieces, piece{segment: l.segment(run)}), run[:0]
		}
	}
	var add func(steps []Step)
	add = func(steps []Step) {
		for i := range steps {
			switch s := &steps[i]; {
			case !s.cut:
				if len(run) > 0 && !slices.Equal(run[0].Env.after, s.Env.after) {
					flush()
				}
				run = append(run, s)
			case s.Kind == DynamicOp:
				if l.dynamics = append(l.dynamics, s); s.Failure != nil {
					flush()
					pieces = append(pieces, piece{step: s})
				}
				add(s.Steps)
			default:
				flush()
				pieces = append(pieces, piece{step: s, body: l.cut(s.Steps), rest: l.cut(s.Other)})
			}
		}
	}
	add(steps)
	flush()
	return pieces
}

func (l *lowerer) segment(steps []*Step) int {
	b, index := newBuilder(l.device), len(l.segments)
	ops := make([]op.Op, 0, len(steps))
	for _, s := range steps {
		ops = b.step(ops, s)
	}
	seg := b.seg
	seg.after = steps[0].Env.after
	for _, old := range l.earlier {
		if index < len(old.segments) && sameOps(old.segments[index].graph.Ops, ops) {
			seg.shape = old.segments[index].shape
			break
		}
	}
	if seg.shape == nil {
		seg.shape = l.device.newShape(l.name, ops)
	}
	for _, s := range b.sites {
		s.segment = index
	}
	l.segments, l.sites = append(l.segments, seg), append(l.sites, b.sites...)
	return index
}

func (l *lowering) retain() {
	for _, seg := range l.segments {
		seg.refs.Add(1)
	}
}

func (l *lowering) release() {
	for _, seg := range l.segments {
		seg.release()
	}
}

func (x *expander) dirty(s *Step) bool {
	return s.Failure != nil || !x.unchanged(s.reads, visible(x.outer, s.Env))
}

// refresh returns l with the new values of its Dynamic steps, or nil if its shape
// no longer holds. Its cost grows with what has changed, not with the graph.
func (x *expander) refresh(l *lowering) *lowering {
	moved := func(c copyPlace) bool {
		return x.device.foreign(x.get(c.variable, slices.Concat(x.outer, c.bindings)).Buffer) != c.foreign
	}
	if slices.ContainsFunc(l.graphs, func(g *Graph) bool { return g.closed.Load() }) ||
		slices.ContainsFunc(l.segments, func(seg *segment) bool { return seg.err != nil }) ||
		slices.ContainsFunc(l.copies, moved) || slices.ContainsFunc(l.dynamics, x.dirty) {
		return nil
	}
	var changed map[int]*segment
	var rebuilt map[*site]*Step
	for _, old := range l.sites {
		dirty := x.dirty(old.step)
		eachStep(old.step.Steps, func(s *Step) { dirty = dirty || s.Kind == DynamicOp && x.dirty(s) })
		if !dirty {
			continue
		}
		if changed == nil {
			changed, rebuilt = map[int]*segment{}, map[*site]*Step{}
		}
		if changed[old.segment] == nil {
			changed[old.segment] = l.segments[old.segment].clone()
		}
		if rebuilt[old] = x.rebuild(old, changed[old.segment]); rebuilt[old] == nil {
			return nil
		}
	}
	if changed == nil {
		return l
	}
	next := *l
	next.segments = slices.Clone(l.segments)
	for i, seg := range changed {
		next.segments[i] = seg
	}
	for old, step := range rebuilt {
		old.step = step
	}
	return &next
}

func (seg *segment) clone() *segment {
	return &segment{
		shape: seg.shape, slots: slices.Clone(seg.slots), shapes: slices.Clone(seg.shapes),
		varying: seg.varying, touches: seg.touches, after: seg.after,
	}
}

// rebuild puts a site's new values in seg and returns its new step, or nil if more
// than values have changed.
func (x *expander) rebuild(old *site, seg *segment) *Step {
	inner := expander{scope: x.scope, device: x.device, outer: x.outer}
	step := &inner.expandNode(nil, old.step.Expr, old.step.Env)[0]
	if step.cut || inner.graphs != nil || inner.copies != nil {
		return nil
	}
	b := newBuilder(x.device)
	b.firstSlot, b.firstShape, b.unsure = old.firstSlot, old.firstShape, old.unsure
	ops := b.step(nil, step)
	if b.seg.err != nil || !sameOps(ops, old.ops) || !slices.Equal(b.seg.touches, old.touches) {
		return nil
	}
	for i, s := range b.seg.slots {
		if s.varies() != seg.slots[old.firstSlot+i].varies() {
			return nil
		}
	}
	copy(seg.slots[old.firstSlot:], b.seg.slots)
	copy(seg.shapes[old.firstShape:], b.seg.shapes)
	return step
}

func (s slot) varies() bool {
	_, buffer := s.operand.(*Buffer)
	return s.operand != nil && !buffer
}
