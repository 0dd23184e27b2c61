package plan

import (
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

// expandGraph turns a graph's ops into steps, and gives each temporary its
// memory just before the op that first uses it.
func (p *planner) expandGraph(ops []op.Op) []*fragment {
	steps := make([]*fragment, 0, len(ops))
	starts, ends := p.lifetimes(ops)
	for i := range ops {
		for _, temp := range starts[i] {
			p.scratch.acquire(temp, p.has(op.PassScratch))
			if !p.overwrites(&ops[i], temp.Buffer) {
				steps = p.expandZeroing(steps, p.scratch.temps[temp.Buffer])
			}
		}
		steps = p.expandOp(steps, &ops[i], guard{})
		for _, temp := range ends[i] {
			p.scratch.release(temp)
		}
	}
	return steps
}

// A zero is passed as an argument, so larger elements are zeroed as bytes.
const maxZeroBytes = 256

func (p *planner) expandZeroing(steps []*fragment, memory *op.Value) []*fragment {
	if memory.Type.Size > maxZeroBytes {
		memory = bytesAt(memory.Range)
	}
	zero := op.Value{Kind: op.NumberValue, Type: memory.Type}
	if memory.Type.Class == op.Struct {
		zero.Kind, zero.Data = op.StructValue, string(make([]byte, memory.Type.Size))
	}
	o := &op.Op{Kind: op.FillOp, Args: []op.Value{*memory, zero}}
	steps = p.expandFor(steps, o, codegen.Fill(memory.Type), []*op.Value{memory, &zero}, guard{})
	steps[len(steps)-1].hidden = true
	return steps
}

func (p *planner) expand(steps []*fragment, ops []op.Op, g guard) []*fragment {
	for i := range ops {
		steps = p.expandOp(steps, &ops[i], g)
	}
	return steps
}

func (p *planner) expandOp(steps []*fragment, o *op.Op, g guard) []*fragment {
	args := p.values(o.Args)
	switch o.Kind {
	case op.ForOp:
		return p.expandFor(steps, o, o.For, args, g)
	case op.FillOp:
		return p.expandFor(steps, o, codegen.Fill(p.bindings.Value(args[0]).Type), args, g)
	case op.CopyOp:
		return p.expandCopy(steps, o, args[0], args[1], g)
	case op.LaunchOp:
		return p.expandLaunch(steps, o, args)
	case op.CaptureOp:
		s := &fragment{node: CaptureNode, op: o, args: p.values(o.Uses)}
		p.touchUses(s)
		return append(steps, s)
	case op.IfOp:
		return p.expandIf(steps, o, args[0])
	case op.WhileOp:
		return p.expandLoop(steps, o, args[0])
	default:
		return p.expandRepeat(steps, o, g)
	}
}

// values points to each value, or for a temporary to its scratch memory.
func (p *planner) values(values []op.Value) []*op.Value {
	out := make([]*op.Value, len(values))
	for i := range values {
		out[i] = &values[i]
		if v := p.bindings.Value(out[i]); v.Buffer.IsTemp() {
			out[i] = p.scratch.temps[v.Buffer]
		}
	}
	return out
}

func (p *planner) touchUses(s *fragment) {
	for i, v := range p.values(s.op.Uses) {
		s.touches = append(s.touches, p.touch(v, s.op.Uses[i].UseAccess(), anywhere, ""))
	}
}

// expandCopy goes through scratch memory when source and destination overlap.
func (p *planner) expandCopy(steps []*fragment, o *op.Op, dst, src *op.Value, g guard) []*fragment {
	to, from := p.bindings.Value(dst), p.bindings.Value(src)
	kernel := codegen.Copy(to.Type)
	if to.Overlaps(from.Range) {
		between := p.scratch.staging(to)
		steps = p.expandFor(steps, o, kernel, []*op.Value{between, src}, g)
		steps[len(steps)-1].hidden = true
		src = between
	}
	return p.expandFor(steps, o, kernel, []*op.Value{dst, src}, g)
}

func (p *planner) expandLaunch(steps []*fragment, o *op.Op, args []*op.Value) []*fragment {
	compiled := p.Compiled(o.Kernel)
	s := &fragment{node: CompiledNode, op: o, args: args, touches: make([]touch, 0, len(args))}
	for i, v := range args {
		if p.bindings.Value(v).Kind == op.MemoryValue {
			s.touches = append(s.touches, p.touch(v, o.ArgAccess(i, compiled.Signature), anywhere, ""))
		}
	}
	p.touchUses(s)
	for _, g := range compiled.Signature.Globals {
		s.touches = append(s.touches, p.touch(bytesAt(op.Range{Buffer: g.Buffer, Len: g.Bytes}), g.Access(), anywhere, ""))
	}
	mirror := func(dst, src op.Range) {
		steps = p.expandOp(steps, &op.Op{Kind: op.CopyOp, Args: []op.Value{*bytesAt(dst), *bytesAt(src)}}, guard{})
		steps[len(steps)-1].hidden = true
	}
	for _, m := range compiled.Mirrors {
		mirror(m.Own, m.Home)
		s.touches = append(s.touches, p.touch(bytesAt(m.Own), op.ReadWrite, anywhere, ""))
	}
	steps = append(steps, s)
	for _, m := range compiled.Mirrors {
		if !m.Const {
			mirror(m.Home, m.Own)
		}
	}
	return steps
}

func bytesAt(r op.Range) *op.Value { return &op.Value{Kind: op.MemoryValue, Type: op.Uint8, Range: r} }

// expandFor adds the step that runs kernel, and one to end each of its reductions.
func (p *planner) expandFor(steps []*fragment, o *op.Op, kernel *op.ForKernel, args []*op.Value, g guard) []*fragment {
	s := &fragment{kind: codegen.ElementStep, op: o, kernel: kernel, args: args, size: o.Points(p.bindings), guard: g}
	if p.foldable(s) {
		s.kind = codegen.CellStep
	}
	steps = append(steps, s)
	for i := range kernel.Params {
		param := &kernel.Params[i]
		if !param.Kind.Reduces() {
			continue
		}
		result, partials := args[i], p.scratch.partials()
		args[i] = partials
		finish := &fragment{
			kind: codegen.FinishStep, op: o, kernel: kernel, args: []*op.Value{result, partials},
			guard: g, source: s, reduction: i,
		}
		finish.touches = []touch{p.touch(result, op.Write, byCell, param.CType), p.touch(partials, op.Read, anywhere, "")}
		p.touchGuard(finish)
		steps = append(steps, finish)
	}
	p.touchArgs(s)
	p.touchUses(s)
	p.touchGuard(s)
	return steps
}

// foldable reports whether every thread of some kernel may run s for itself.
func (p *planner) foldable(s *fragment) bool {
	if !p.has(op.PassFold) || p.AnySize || !s.kernel.Light || s.size.Count() != 1 || len(s.op.Uses) > 0 {
		return false
	}
	for _, param := range s.kernel.Params {
		if param.Kind != op.ScalarParam && param.Kind != op.ElementParam {
			return false
		}
	}
	return p.First == nil || s.op.Points(p.First).Count() == 1
}

func (p *planner) touchArgs(s *fragment) {
	s.touches = make([]touch, 0, len(s.args)+1)
	for i, v := range s.args {
		if p.bindings.Value(v).Kind != op.MemoryValue {
			continue
		}
		param := &s.kernel.Params[i]
		access, reach := param.Access(), anywhere
		switch {
		case param.Kind == op.ScalarParam || s.kind == codegen.CellStep:
			reach = byCell
		case param.Kind == op.ElementParam:
			reach = byElement
		case s.op.Args[i].ReadOnly:
			access = op.Read
		}
		if param.Overwritten {
			access = op.Write
		}
		s.touches = append(s.touches, p.touch(v, access, reach, param.CType))
	}
}

// touchGuard adds the read of a step's guard. A cell that a guarded step writes
// keeps its value when the guard is closed, so that value matters.
func (p *planner) touchGuard(s *fragment) {
	if s.guard.flag == nil {
		return
	}
	for i := range s.touches {
		s.touches[i].load = s.touches[i].load || s.touches[i].reach == byCell
	}
	s.touches = append(s.touches, p.touch(s.guard.flag, op.Read, byCell, flagType()))
}
