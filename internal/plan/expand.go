package plan

import (
	"github.com/kernflow/kernflow/internal/codegen"
	"github.com/kernflow/kernflow/internal/ir"
)

// expandGraph turns a graph's ops into steps, and gives each temporary its
// memory just before the op that first uses it.
func (p *planner) expandGraph(ops []ir.Op) []*step {
	steps := make([]*step, 0, len(ops))
	starts, ends := p.lifetimes(ops)
	for i := range ops {
		for _, temp := range starts[i] {
			p.scratch.acquire(temp, p.has(ir.PassScratch))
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

func (p *planner) expandZeroing(steps []*step, memory *ir.Value) []*step {
	if memory.Type.Size > maxZeroBytes {
		memory = bytesAt(memory.Range)
	}
	zero := ir.Value{Kind: ir.NumberValue, Type: memory.Type}
	if memory.Type.Class == ir.Struct {
		zero.Kind, zero.Data = ir.StructValue, string(make([]byte, memory.Type.Size))
	}
	op := &ir.Op{Kind: ir.FillOp, Args: []ir.Value{*memory, zero}}
	steps = p.expandFor(steps, op, codegen.Fill(memory.Type), []*ir.Value{memory, &zero}, guard{})
	steps[len(steps)-1].hidden = true
	return steps
}

func (p *planner) expand(steps []*step, ops []ir.Op, g guard) []*step {
	for i := range ops {
		steps = p.expandOp(steps, &ops[i], g)
	}
	return steps
}

func (p *planner) expandOp(steps []*step, op *ir.Op, g guard) []*step {
	args := p.values(op.Args)
	switch op.Kind {
	case ir.ForOp:
		return p.expandFor(steps, op, op.For, args, g)
	case ir.FillOp:
		return p.expandFor(steps, op, codegen.Fill(p.bindings.Value(args[0]).Type), args, g)
	case ir.CopyOp:
		return p.expandCopy(steps, op, args[0], args[1], g)
	case ir.LaunchOp:
		return p.expandLaunch(steps, op, args)
	case ir.CaptureOp:
		s := &step{node: CaptureNode, op: op, args: p.values(op.Uses)}
		p.touchUses(s)
		return append(steps, s)
	case ir.IfOp:
		return p.expandIf(steps, op, args[0])
	case ir.WhileOp:
		return p.expandLoop(steps, op, args[0])
	default:
		return p.expandRepeat(steps, op, g)
	}
}

// values points to each value, or for a temporary to its scratch memory.
func (p *planner) values(values []ir.Value) []*ir.Value {
	out := make([]*ir.Value, len(values))
	for i := range values {
		out[i] = &values[i]
		if v := p.bindings.Value(out[i]); v.Buffer.IsTemp() {
			out[i] = p.scratch.temps[v.Buffer]
		}
	}
	return out
}

func (p *planner) touchUses(s *step) {
	for i, v := range p.values(s.op.Uses) {
		s.touches = append(s.touches, p.touch(v, s.op.Uses[i].UseAccess(), anywhere, ""))
	}
}

// expandCopy goes through scratch memory when source and destination overlap.
func (p *planner) expandCopy(steps []*step, op *ir.Op, dst, src *ir.Value, g guard) []*step {
	to, from := p.bindings.Value(dst), p.bindings.Value(src)
	kernel := codegen.Copy(to.Type)
	if to.Overlaps(from.Range) {
		between := p.scratch.staging(to)
		steps = p.expandFor(steps, op, kernel, []*ir.Value{between, src}, g)
		steps[len(steps)-1].hidden = true
		src = between
	}
	return p.expandFor(steps, op, kernel, []*ir.Value{dst, src}, g)
}

func (p *planner) expandLaunch(steps []*step, op *ir.Op, args []*ir.Value) []*step {
	compiled := p.Compiled(op.Kernel)
	s := &step{node: CompiledNode, op: op, args: args, touches: make([]touch, 0, len(args))}
	for i, v := range args {
		if p.bindings.Value(v).Kind == ir.MemoryValue {
			s.touches = append(s.touches, p.touch(v, op.ArgAccess(i, compiled.Signature), anywhere, ""))
		}
	}
	p.touchUses(s)
	for _, g := range compiled.Signature.Globals {
		s.touches = append(s.touches, p.touch(bytesAt(ir.Range{Buffer: g.Buffer, Len: g.Bytes}), g.Access(), anywhere, ""))
	}
	mirror := func(dst, src ir.Range) {
		steps = p.expandOp(steps, &ir.Op{Kind: ir.CopyOp, Args: []ir.Value{*bytesAt(dst), *bytesAt(src)}}, guard{})
		steps[len(steps)-1].hidden = true
	}
	for _, m := range compiled.Mirrors {
		mirror(m.Own, m.Home)
		s.touches = append(s.touches, p.touch(bytesAt(m.Own), ir.ReadWrite, anywhere, ""))
	}
	steps = append(steps, s)
	for _, m := range compiled.Mirrors {
		if !m.Const {
			mirror(m.Home, m.Own)
		}
	}
	return steps
}

func bytesAt(r ir.Range) *ir.Value { return &ir.Value{Kind: ir.MemoryValue, Type: ir.Uint8, Range: r} }

// expandFor adds the step that runs kernel, and one to end each of its reductions.
func (p *planner) expandFor(steps []*step, op *ir.Op, kernel *ir.ForKernel, args []*ir.Value, g guard) []*step {
	s := &step{kind: codegen.ElementStep, op: op, kernel: kernel, args: args, size: op.Points(p.bindings), guard: g}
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
		finish := &step{
			kind: codegen.FinishStep, op: op, kernel: kernel, args: []*ir.Value{result, partials},
			guard: g, source: s, reduction: i,
		}
		finish.touches = []touch{p.touch(result, ir.Write, byCell, param.CType), p.touch(partials, ir.Read, anywhere, "")}
		p.touchGuard(finish)
		steps = append(steps, finish)
	}
	p.touchArgs(s)
	p.touchUses(s)
	p.touchGuard(s)
	return steps
}

// foldable reports whether every thread of some kernel may run s for itself.
func (p *planner) foldable(s *step) bool {
	if !p.has(ir.PassFold) || p.AnySize || !s.kernel.Light || s.size.Count() != 1 || len(s.op.Uses) > 0 {
		return false
	}
	for _, param := range s.kernel.Params {
		if param.Kind != ir.ScalarParam && param.Kind != ir.ElementParam {
			return false
		}
	}
	return p.First == nil || s.op.Points(p.First).Count() == 1
}

func (p *planner) touchArgs(s *step) {
	s.touches = make([]touch, 0, len(s.args)+1)
	for i, v := range s.args {
		if p.bindings.Value(v).Kind != ir.MemoryValue {
			continue
		}
		param := &s.kernel.Params[i]
		access, reach := param.Access(), anywhere
		switch {
		case param.Kind == ir.ScalarParam || s.kind == codegen.CellStep:
			reach = byCell
		case param.Kind == ir.ElementParam:
			reach = byElement
		case s.op.Args[i].ReadOnly:
			access = ir.Read
		}
		if param.Overwritten {
			access = ir.Write
		}
		s.touches = append(s.touches, p.touch(v, access, reach, param.CType))
	}
}

// touchGuard adds the read of a step's guard. A cell that a guarded step writes
// keeps its value when the guard is closed, so that value matters.
func (p *planner) touchGuard(s *step) {
	if s.guard.flag == nil {
		return
	}
	for i := range s.touches {
		s.touches[i].load = s.touches[i].load || s.touches[i].reach == byCell
	}
	s.touches = append(s.touches, p.touch(s.guard.flag, ir.Read, byCell, flagType()))
}
