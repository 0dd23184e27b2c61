package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

// What one kernel may hold. Cost bounds the time to compile it, and the rest its
// use of registers.
const (
	maxCost, maxCostOnCPU = 1100, 256
	maxArrays             = 16
	maxCells              = 32
	maxReductions         = 8
	// A step looks for a group among this many of the last, which keeps fusion linear.
	window = 16
	// Room for sizes, and for cells that a kernel only moves.
	spareParamBytes = 64
	// Below this many indices a launch costs more than a smaller grid loses.
	minRoaming = 1 << 19
)

// A group is the steps of one node, in their original order.
type group struct {
	index int
	steps []*fragment
	// body is the groups of a loop or a branch.
	body []*group
	// why says what kept its first step out of the group before.
	why string

	// lead is an element step, which gives the group its size and guard; axes is
	// one whose kernel reads the axes; family is a kernel with the group's settings.
	lead, axes *fragment
	family     *op.ForKernel
	// registers lists the arrays and cells, each with the number of its touches.
	registers []register
	values    map[valueKey]bool
	load
	resident, roams bool

	// These are set once fusion has ended. touches is the result of merged.
	touches     []touch
	order, loop int
	id          int
}

type register struct {
	place
	loads, stores int
}

// valueKey identifies a scalar that can be passed once for many steps.
type valueKey struct {
	slot     int32
	constant *op.Value
	as       op.Type
}

// scalarKey identifies argument i of s, which is passed by value.
func (p *planner) scalarKey(s *fragment, i int) valueKey {
	key := valueKey{slot: s.args[i].Slot, as: s.kernel.Params[i].Type}
	if key.slot == 0 {
		key.constant = s.args[i]
	}
	if key.as.Class == op.Struct || s.op.Kind == op.FillOp {
		key.as = p.bindings.Value(s.args[i]).Type
	}
	return key
}

// scalars visits the arguments of s that are passed by value.
func (p *planner) scalars(s *fragment, visit func(valueKey)) {
	if s.kind != codegen.ElementStep && s.kind != codegen.CellStep {
		return
	}
	for i, v := range s.args {
		if p.bindings.Value(v).Kind != op.MemoryValue {
			visit(p.scalarKey(s, i))
		}
	}
}

// fuse gathers steps into groups. A step joins the group, no earlier than its
// dependences allow, with which it shares the most arrays.
func (p *planner) fuse(steps []*fragment) []*group {
	fusing := p.has(op.PassFuse|op.PassFold) && slices.ContainsFunc(steps, func(s *fragment) bool { return s.kind != 0 })
	if fusing {
		findDependences(steps)
	}
	groups := make([]*group, 0, len(steps))
	for _, s := range steps {
		var g *group
		why := "fusion is off"
		if s.kind == 0 {
			why = ""
		} else if fusing {
			g, why = p.choose(groups, s)
		}
		if g == nil {
			g = &group{index: len(groups), why: why}
			groups = append(groups, g)
		}
		p.join(g, s)
		if s.body != nil {
			g.body = p.fuse(s.body)
		}
	}
	if fusing && p.has(op.PassFuse) {
		groups = p.sink(groups, steps)
	}
	return groups
}

func (p *planner) choose(groups []*group, s *fragment) (best *group, why string) {
	first := max(0, len(groups)-window)
	for _, d := range s.after {
		if next := d.on.group.index + 1; !d.hard {
			first = max(first, next-1)
		} else if next > first {
			first = next
			why = "it needs every thread of the launch before it to have ended"
		}
	}
	most := -1
	for _, g := range groups[first:] {
		if refusal := p.refusal(g, s); refusal != "" {
			why = refusal
		} else if shared := g.shared(s); shared > most {
			best, most = g, shared
		}
	}
	return best, why
}

// refusal says why g cannot take s, or is empty if it can.
func (p *planner) refusal(g *group, s *fragment) string {
	element := s.kind == codegen.ElementStep
	switch {
	case g.steps[0].kind == 0:
		return "the launch before it is not a For kernel"
	case element && g.lead != nil && !p.has(op.PassFuse), (!element || g.lead == nil) && !p.has(op.PassFold):
		return "fusion is off"
	case element && g.lead != nil && g.lead.guard != s.guard:
		return "it is in another round"
	case element && g.lead != nil && g.lead.size.Count() != s.size.Count(),
		element && g.axes != nil && s.kernel.UsesAxes && g.axes.size != s.size:
		return "its size differs"
	case g.family != nil && s.kernel != nil && !Compatible(g.family, s.kernel):
		return "its settings differ"
	case !g.resident && g.roams && resident(s), g.resident && !resident(s) && p.roams(s):
		return "a large gather runs faster with a thread for each index than on the grid of a reduction"
	}
	grown, limit := p.grown(g, s), maxCost
	if !p.Target.GPU {
		limit = maxCostOnCPU
	}
	if grown.cost > limit || grown.paramBytes > p.MaxParamBytes-spareParamBytes ||
		grown.arrays > maxArrays || grown.cells > maxCells || grown.reductions > maxReductions {
		return "the kernel before it is full"
	}
	return ""
}

// resident reports whether s limits its kernel to as many threads as a GPU can run
// at once.
func resident(s *fragment) bool {
	return s.kind != codegen.ElementStep || slices.ContainsFunc(s.kernel.Params, func(p op.Param) bool { return p.Kind.Reduces() })
}

// roams reports whether s follows pointers at length, at so many indices that it
// needs all the threads that it can get to hide their latency.
func (p *planner) roams(s *fragment) bool {
	return p.Target.GPU && s.kind == codegen.ElementStep && !s.kernel.Light && s.size.Count() > minRoaming &&
		slices.ContainsFunc(s.kernel.Params, func(p op.Param) bool { return p.Kind == op.PointerParam })
}

// Compatible reports whether one compilation can hold both kernels.
func Compatible(a, b *op.ForKernel) bool {
	return a.Family == b.Family || a.Family == op.Key{} && !b.Exclusive || b.Family == op.Key{} && !a.Exclusive
}

// load is how full a group is.
type load struct{ cost, paramBytes, arrays, cells, reductions int }

// pointerBytes is the room that an address takes among a kernel's arguments.
func (p *planner) pointerBytes() int {
	if p.Target.Language == op.OpenCL {
		return 16
	}
	return 8
}

// grown is what g would hold with s.
func (p *planner) grown(g *group, s *fragment) load {
	l, pointerBytes := g.load, p.pointerBytes()
	switch s.kind {
	case codegen.FinishStep, codegen.SignalStep:
		l.cost, l.paramBytes = l.cost+1, l.paramBytes+8
	default:
		l.cost += max(s.kernel.Cost, 1)
		for _, param := range s.kernel.Params {
			if param.Kind.Reduces() {
				l.reductions++
			}
		}
	}
	for i := range s.touches {
		switch t := &s.touches[i]; {
		case t.reach == anywhere:
			l.paramBytes += pointerBytes
		case g.find(&t.place) != nil:
		case t.reach == byElement:
			l.arrays, l.paramBytes = l.arrays+1, l.paramBytes+pointerBytes
		default:
			l.cells, l.paramBytes = l.cells+1, l.paramBytes+2*pointerBytes
		}
	}
	p.scalars(s, func(key valueKey) {
		if !g.values[key] {
			// Twice the size allows for padding.
			l.paramBytes += int(min(2*key.as.Size, key.as.Size+16))
		}
	})
	return l
}

func (p *planner) join(g *group, s *fragment) {
	at, _ := slices.BinarySearchFunc(g.steps, s, func(a, b *fragment) int { return a.index - b.index })
	g.steps, s.group = slices.Insert(g.steps, at, s), g
	if s.kind == 0 || !p.has(op.PassFuse|op.PassFold) {
		return
	}
	g.load, g.resident, g.roams = p.grown(g, s), g.resident || resident(s), g.roams || p.roams(s)
	p.scalars(s, func(key valueKey) {
		if g.values == nil {
			g.values = map[valueKey]bool{}
		}
		g.values[key] = true
	})
	g.count(s, 1)
	if s.kernel != nil && (g.family == nil || g.family.Family == op.Key{}) {
		g.family = s.kernel
	}
	if s.kind == codegen.ElementStep {
		g.lead = s
		if s.kernel.UsesAxes {
			g.axes = s
		}
	}
}

// count adds the touches of s to the group's registers, or with -1 takes them off.
func (g *group) count(s *fragment, by int) {
	for i := range s.touches {
		t := &s.touches[i]
		if t.reach == anywhere {
			continue
		}
		r := g.find(&t.place)
		if r == nil {
			g.registers = append(g.registers, register{place: t.place})
			r = &g.registers[len(g.registers)-1]
		}
		if t.load {
			r.loads += by
		}
		if t.write {
			r.stores += by
		}
	}
}

func (g *group) find(p *place) *register {
	for i := range g.registers {
		if g.registers[i].place == *p {
			return &g.registers[i]
		}
	}
	return nil
}

func (g *group) shared(s *fragment) (arrays int) {
	for i := range s.touches {
		if t := &s.touches[i]; t.reach == byElement && g.find(&t.place) != nil {
			arrays++
		}
	}
	return arrays
}

// merged lists the group's touches, one for each place. A register is loaded only
// if the first step to touch it needs its content.
func (g *group) merged() []touch {
	if g.touches != nil {
		return g.touches
	}
	if s := g.steps[0]; s.kind == 0 {
		return s.touches
	}
	for _, s := range g.steps {
		fresh := len(g.touches)
		for _, t := range s.touches {
			i := slices.IndexFunc(g.touches, func(m touch) bool { return m.place == t.place })
			if i < 0 {
				g.touches = append(g.touches, t)
				continue
			}
			m := &g.touches[i]
			m.write = m.write || t.write
			m.load = m.load || t.load && (i >= fresh || t.reach == anywhere)
		}
	}
	return g.touches
}
