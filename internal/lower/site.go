package lower

import (
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// A site is an outermost Dynamic in a segment. It has slots of its own, so if its next
// result differs only in values, those slots are all that needs to change.
type site struct {
	step *Step
	// at and conditional say where it stands.
	at          position
	conditional bool
	ops         []op.Op
	uses        []slotUse
}

// build builds the site's ops, apart from the rest of its segment.
func (st *site) build(d *Dispatcher) (*builder, []op.Op) {
	b := newSegmentBuilder(d)
	b.at, b.conditional, b.inDynamic = st.at, st.conditional, true
	b.fail(st.step.Failure)
	return b, b.appendOps(nil, st.step.Inner)
}

// addSite adds a Dynamic to a segment, and returns its ops.
func (b *builder) addSite(s *Step) []op.Op {
	st := &site{step: s, at: position{b.at.segment, len(b.slots), len(b.domains)}, conditional: b.conditional}
	inner, ops := st.build(b.dispatcher)
	st.ops, st.uses = ops, inner.uses
	b.fail(inner.err)
	b.sites = append(b.sites, st)
	b.uses = append(b.uses, inner.uses...)
	b.slots = append(b.slots, inner.slots...)
	b.domains = append(b.domains, inner.domains...)
	b.varying = append(b.varying, inner.varying...)
	return ops
}

// refresh returns l with the new values of its Dynamic steps, or nil if its shape
// no longer holds. Only the sites that have changed are built again.
func (x *expander) refresh(l *lowering) *lowering {
	if !x.cutsHold(l) {
		return nil
	}
	fresh := l
	for i, st := range l.sites {
		if !x.siteChanged(st) {
			continue
		}
		if fresh == l {
			fresh = new(*l)
			fresh.segments, fresh.sites = slices.Clone(l.segments), slices.Clone(l.sites)
		}
		index := st.at.segment
		if old := l.segments[index]; fresh.segments[index] == old {
			fresh.segments[index] = old.clone()
		}
		fresh.sites[i] = new(*st)
		if !x.rebuild(fresh.sites[i], fresh.segments[index]) {
			return nil
		}
	}
	return fresh
}

// cutsHold reports whether all that l depends on, apart from its sites, is as it was.
func (x *expander) cutsHold(l *lowering) bool {
	failed := func(seg *segment) bool { return seg.err != nil }
	moved := func(c copiedVar) bool { return x.holdsForeign(c.variable, c.env) != c.foreign }
	return !slices.ContainsFunc(l.graphs, (*Graph).isClosed) &&
		!slices.ContainsFunc(l.segments, failed) &&
		!slices.ContainsFunc(l.copied, moved) &&
		!slices.ContainsFunc(l.dynamics, x.mustCallAgain)
}

func (x *expander) mustCallAgain(dynamic *Step) bool {
	return dynamic.Failure != nil || !x.unchanged(dynamic.reads, x.bindings(dynamic.Env))
}

func (x *expander) siteChanged(st *site) bool {
	changed := x.mustCallAgain(st.step)
	eachStep(st.step.Inner, func(s *Step) {
		changed = changed || s.Kind == DynamicOp && x.mustCallAgain(s)
	})
	return changed
}

func (seg *segment) clone() *segment {
	own := layout{slices.Clone(seg.slots), slices.Clone(seg.domains), seg.varying}
	return &segment{heldGraph: seg.heldGraph, layout: own, uses: seg.uses}
}

// rebuild gives a site its new step, and puts its values in seg. It reports false if more
// than values have changed.
func (x *expander) rebuild(st *site, seg *segment) bool {
	inner := expander{snapshot: x.snapshot, dispatcher: x.dispatcher, outer: x.outer}
	st.step = &inner.expand(nil, st.step.Env, st.step.Expr)[0]
	if st.step.needsHost || inner.graphs != nil || inner.copied != nil {
		return false
	}
	b, ops := st.build(x.dispatcher)
	if b.err != nil || !sameOps(ops, st.ops) || !slices.Equal(b.uses, st.uses) {
		return false
	}
	slots := seg.slots[st.at.slots:][:len(b.slots)]
	if !slices.EqualFunc(b.slots, slots, func(a, b slot) bool { return varies(a.operand) == varies(b.operand) }) {
		return false
	}
	copy(slots, b.slots)
	copy(seg.domains[st.at.domains:], b.domains)
	return true
}

func sameOps(a, b []op.Op) bool {
	return slices.EqualFunc(a, b, func(x, y op.Op) bool {
		return x.Kind == y.Kind && x.Group == y.Group && x.Domain == y.Domain && sameCode(&x, &y) &&
			slices.Equal(x.Args, y.Args) && slices.Equal(x.Uses, y.Uses) &&
			sameOps(x.Body, y.Body) && sameOps(x.Else, y.Else)
	})
}

func sameCode(x, y *op.Op) bool {
	switch x.Kind {
	case op.ForOp:
		return x.For.Key == y.For.Key
	case op.LaunchOp:
		// A kernel of a program with a bad setting has no program.
		p, q := x.Kernel.Program, y.Kernel.Program
		sameProgram := p == q || p != nil && q != nil && p.Key() == q.Key()
		return sameProgram && x.Kernel.Name == y.Kernel.Name
	default:
		return x.Capture == y.Capture
	}
}
