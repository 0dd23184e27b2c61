package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

// A generator describes one group to package codegen.
type generator struct {
	*emitter
	node   Node
	kernel codegen.Kernel
}

func (e *emitter) generate(g *group) {
	g.id = e.nextID()
	gen := generator{
		emitter: e,
		node:    Node{Kind: GeneratedNode, ID: g.id, group: g},
		kernel: codegen.Kernel{
			Count: codegen.None, Axes: [3]int{codegen.None, codegen.None, codegen.None}, Report: codegen.None,
			Steps: make([]codegen.Step, 0, len(g.steps)),
		},
	}
	clear(e.args)
	clear(e.values)
	gen.size(g)
	var touches []touch
	if len(g.steps) > 0 {
		touches = g.merged()
	}
	for i := range touches {
		gen.declare(g, &touches[i])
	}
	// A kernel of one block settles the other cells too, while it has room.
	room := maxAway
	if len(g.steps) == 0 {
		room = max(room, e.MaxParamBytes/e.pointerBytes()-1)
	}
	for gen.node.Op == nil && len(e.away) > 0 && len(gen.kernel.Params) < room {
		cell := e.away[0]
		cell.write = false
		gen.declare(g, &cell)
	}
	for _, s := range g.steps {
		gen.step(s)
	}
	if e.Checked && gen.node.Op != nil {
		e.plan.Report = e.scratch.in(e.scratch.newBlock(), op.Int64, ReportBytes)
		gen.kernel.Report = gen.address(e.plan.Report, true)
	}
	kernel := gen.kernel
	gen.node.Kernel = &kernel
	e.nodes = append(e.nodes, gen.node)
}

// ReportBytes is the size of a Plan's Report.
const ReportBytes = 32

func (gen *generator) size(g *group) {
	var sizing *fragment
	axes := false
	for _, s := range g.steps {
		if s.kind == codegen.ElementStep && (sizing == nil || s.kernel.UsesAxes) {
			sizing, axes = s, s.kernel.UsesAxes
		}
	}
	if sizing == nil {
		return
	}
	gen.node.Op, gen.kernel.Wide = sizing.op, sizing.size.Count() > codegen.MaxNarrow
	gen.kernel.Count = gen.param(Arg{Kind: CountArg, Type: op.Int64})
	for axis := 0; axes && axis < len(gen.kernel.Axes); axis++ {
		gen.kernel.Axes[axis] = gen.param(Arg{Kind: AxisArg, Type: op.Int32, Index: axis})
	}
}

func (gen *generator) param(a Arg) int {
	gen.node.Args = append(gen.node.Args, a)
	gen.kernel.Params = append(gen.kernel.Params, codegen.Param{Address: a.Kind == AddressArg, Type: a.Type})
	return len(gen.kernel.Params) - 1
}

func (gen *generator) address(v *op.Value, written bool) int {
	return gen.param(Arg{Kind: AddressArg, Value: gen.use(v), Written: written})
}

// declare gives a place its register, and notes what the node then touches.
func (gen *generator) declare(g *group, t *touch) {
	k, typ := &gen.kernel, gen.bindings.Value(t.value).Type
	switch t.reach {
	case byCell:
		end := func(v *op.Value, write bool) int {
			if v == nil {
				return codegen.None
			}
			r := gen.bindings.Value(v).Range
			r.Len = t.Len
			gen.node.touches = append(gen.node.touches, touch{place{Range: r}, v, !write, write})
			return gen.address(v, write)
		}
		from, to := gen.place(t, gen.node.Op == nil)
		gen.args[t.place] = codegen.Arg{Kind: codegen.CellArg, Index: len(k.Cells)}
		k.Cells = append(k.Cells, codegen.Cell{Type: typ, Load: end(from, false), Store: end(to, true)})
	case byElement:
		array := codegen.Array{Type: typ, Param: codegen.None, Load: t.load, Store: t.write && !gen.dead(g, t)}
		if array.Load || array.Store {
			array.Param, array.Passing = gen.address(t.value, array.Store), gen.passing(t)
			gen.node.touches = append(gen.node.touches, touch{t.place, t.value, array.Load, array.Store})
		} else if t.write {
			gen.note("a temporary stays in registers")
		}
		gen.args[t.place] = codegen.Arg{Kind: codegen.ArrayArg, Index: len(k.Arrays)}
		k.Arrays = append(k.Arrays, array)
	default:
		gen.node.touches = append(gen.node.touches, *t)
	}
}

// arg returns the register or parameter through which s reaches memory v. skip
// counts the earlier arguments of s that are the same *op.Value.
func (gen *generator) arg(s *fragment, v *op.Value, skip int) codegen.Arg {
	i := slices.IndexFunc(s.touches, func(t touch) bool {
		if t.value == v {
			skip--
		}
		return skip < 0
	})
	t := &s.touches[i]
	arg, ok := gen.args[t.place]
	if !ok {
		arg = codegen.Arg{Kind: codegen.ParamArg, Index: gen.address(v, t.write)}
		if gen.Checked {
			arg.Length = gen.param(Arg{Kind: LengthArg, Type: op.Int64, Value: v})
		}
		gen.args[t.place] = arg
	}
	if arg.Kind == codegen.ParamArg && t.write {
		gen.node.Args[arg.Index].Written = true
	}
	arg.Type = gen.bindings.Value(v).Type
	return arg
}

func (gen *generator) step(s *fragment) {
	out := codegen.Step{Kind: s.kind, For: s.kernel, Reduction: s.reduction, Guard: codegen.None}
	if s.guard.flag != nil {
		out.Guard = gen.arg(s, s.guard.flag, 0).Index
	}
	out.Args = make([]codegen.Arg, len(s.args), len(s.args)+1)
	for i, v := range s.args {
		if gen.bindings.Value(v).Kind != op.MemoryValue {
			out.Args[i] = gen.scalar(s, i)
			continue
		}
		skip := 0
		for _, earlier := range s.args[:i] {
			if earlier == v {
				skip++
			}
		}
		out.Args[i] = gen.arg(s, v, skip)
		if s.kind == codegen.FinishStep {
			out.Args[i].Type = s.kernel.Params[s.reduction].Type
		} else if s.kind == codegen.ElementStep && s.kernel.Params[i].Kind.Reduces() {
			out.Args[i].Type = s.kernel.Params[i].Type
		}
	}
	switch s.kind {
	case codegen.FinishStep:
		out.Args = append(out.Args, gen.passed(Arg{Kind: BlocksArg, Type: op.Int32, Index: s.source.group.id}))
	case codegen.SignalStep:
		out.Args = append(out.Args, gen.passed(Arg{Kind: HandleArg, Type: op.Uint64, Index: s.source.group.id}))
	}
	gen.kernel.Steps = append(gen.kernel.Steps, out)
}

func (gen *generator) passed(a Arg) codegen.Arg {
	return codegen.Arg{Kind: codegen.ParamArg, Index: gen.param(a), Type: a.Type}
}

func (gen *generator) scalar(s *fragment, i int) codegen.Arg {
	key := gen.scalarKey(s, i)
	index, ok := gen.values[key]
	if !ok {
		index = gen.param(Arg{Kind: ValueArg, Type: key.as, Value: s.args[i]})
		gen.values[key] = index
	}
	return codegen.Arg{Kind: codegen.ParamArg, Index: index, Type: key.as}
}
