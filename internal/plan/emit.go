package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

// An emitter turns one list of groups into nodes.
//
// The blocks of a kernel start at different times, so a kernel cannot store a
// cell where its other blocks may still load it. It stores the cell to a shadow
// instead, and later kernels load it from there. The cell goes home again when a
// kernel next changes it, or else is settled by a one-block kernel: before its
// memory is touched in any other way, and at the end of the list.
type emitter struct {
	*planner
	nodes []Node
	// next is the group after the one being emitted, if the list has one.
	next *group
	// away lists the cells whose value is in their shadow.
	away    []touch
	shadows map[op.Range]*op.Value
	// args and values hold the register or parameter of each place and scalar of the
	// kernel being generated.
	args   map[place]codegen.Arg
	values map[valueKey]int
}

// maxAway bounds the cells that one kernel may have to settle.
const maxAway = 12

func (p *planner) emit(groups []*group) []Node {
	e := emitter{
		planner: p, nodes: make([]Node, 0, len(groups)),
		shadows: map[op.Range]*op.Value{}, args: map[place]codegen.Arg{}, values: map[valueKey]int{},
	}
	for _, g := range groups {
		if g.steps[0].node == WhileNode || g.steps[0].node == IfNode {
			// The kernels that signal it come first, and need its id.
			g.id = p.nextID()
		}
	}
	for i, g := range groups {
		if e.next = nil; i+1 < len(groups) {
			e.next = groups[i+1]
		}
		if len(e.away) > maxAway || e.needsHome(g) {
			e.settle()
		}
		if g.steps[0].kind == 0 {
			e.whole(g)
		} else if !e.idle(g) {
			e.generate(g)
		}
	}
	e.settle()
	p.link(e.nodes)
	return e.nodes
}

func (p *planner) nextID() int {
	p.plan.Count++
	return p.plan.Count - 1
}

func (e *emitter) needsHome(g *group) bool {
	return slices.ContainsFunc(e.away, func(cell touch) bool {
		return slices.ContainsFunc(g.merged(), func(t touch) bool { return t.place != cell.place && t.overlaps(&cell.place) })
	})
}

func (e *emitter) settle() {
	for len(e.away) > 0 {
		e.generate(&group{why: "it stores the one-element results of the launches before it"})
	}
}

// idle reports whether all that g would do is store what nobody reads.
func (e *emitter) idle(g *group) bool {
	return !slices.ContainsFunc(g.steps, func(s *fragment) bool { return s.kind != codegen.ElementStep || !s.kernel.Light }) &&
		!slices.ContainsFunc(g.merged(), func(t touch) bool { return t.write && (t.reach != byElement || !e.dead(g, &t)) }) &&
		slices.ContainsFunc(g.merged(), func(t touch) bool { return t.write })
}

// passing reports whether an array is better kept out of a GPU's cache, because the
// next kernel is large and has no use for it.
func (e *emitter) passing(t *touch) bool {
	return e.Target.Language == op.CUDA && e.next != nil && e.next.lead != nil &&
		!slices.ContainsFunc(e.next.merged(), func(other touch) bool { return t.overlaps(&other.place) })
}

// use notes that a kernel takes the address of v.
func (p *planner) use(v *op.Value) *op.Value {
	if v.Buffer.IsTemp() {
		p.scratch.block(v.Buffer).used = true
	}
	return v
}

// whole emits a node that is not generated.
func (e *emitter) whole(g *group) {
	s := g.steps[0]
	n := Node{Kind: s.node, Op: s.op, group: g, touches: s.touches}
	switch s.node {
	case WhileNode, IfNode:
		n.ID, n.Body, n.Condition = g.id, e.emit(g.body), e.use(s.args[0])
		n.Counted, n.Rounds = s.counted, s.rounds
		// The body also touches shadows, which are its own, and hoisted variables.
		for _, inner := range n.Body {
			for _, t := range inner.touches {
				if t.Buffer.IsTemp() && !t.write {
					n.touches = append(n.touches, t)
				}
			}
		}
	case CaptureNode:
		n.ID = e.nextID()
		for _, v := range s.args {
			n.Args = append(n.Args, Arg{Kind: AddressArg, Value: e.use(v)})
		}
	default:
		n.ID, n.Args = e.nextID(), make([]Arg, len(s.args))
		sig := e.Compiled(s.op.Kernel).Signature
		for i, v := range s.args {
			n.Args[i] = Arg{Kind: ValueArg, Type: sig.Params[i].Type, Value: e.use(v)}
			if sig.Params[i].Kind == op.PointerParam {
				n.Args[i].Kind, n.Args[i].Written = AddressArg, s.op.ArgAccess(i, sig) != op.Read
			}
		}
	}
	e.nodes = append(e.nodes, n)
}

func (e *emitter) shadow(cell *touch) *op.Value {
	if e.shadows[cell.Range] == nil {
		e.shadows[cell.Range] = e.scratch.cell(e.bindings.Value(cell.value).Type)
	}
	return e.shadows[cell.Range]
}

// place says where a kernel loads a cell from and stores it to; either may be nil.
// A kernel of one block may store where it loads, and so takes every cell home.
func (e *emitter) place(cell *touch, oneBlock bool) (from, to *op.Value) {
	i := slices.IndexFunc(e.away, func(t touch) bool { return t.place == cell.place })
	isAway := i >= 0
	if cell.load || oneBlock && isAway && !cell.write {
		if from = cell.value; isAway {
			from = e.shadow(cell)
		}
	}
	switch {
	case isAway && (cell.write || oneBlock):
		e.away = slices.Delete(e.away, i, i+1)
		return from, cell.value
	case !cell.write:
		return from, nil
	case oneBlock || from == nil:
		return from, cell.value
	default:
		e.away = append(e.away, *cell)
		return from, e.shadow(cell)
	}
}
