package plan

import (
	"fmt"
	"sync"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

const (
	// Going round a loop costs as much as three or four small kernels, so a body
	// holds several rounds. A guarded round that is past the loop's end still costs
	// its launches, so those bodies are kept shorter.
	guardedSteps, maxGuardedRounds = 112, 16
	repeatedSteps                  = 256
	// Going round costs a processor nothing, so there only fusion gains.
	repeatedStepsOnCPU = 16
)

// The kernels that steer loops and branches.
var (
	startKernel = ownKernel("start", "int64_t& count", "count = 0;")
	countKernel = ownKernel("count", "int64_t& count, int64_t limit, int& go", "go = count < limit; count += go;")
	whileKernel = ownKernel("while", "int64_t& count, int64_t limit, int& go, const int& cond",
		"go = cond != 0 && count < limit; count += go;")
	ifKernel = ownKernel("if", "const int& cond, int& yes, int& no", "yes = cond != 0; no = cond == 0;")
)

func ownKernel(name, params, body string) func() *op.ForKernel {
	return sync.OnceValue(func() *op.ForKernel {
		k, err := codegen.NewFor(name, params, body, nil)
		if err != nil {
			panic(err)
		}
		return k
	})
}

// flagType is the CType of a condition.
func flagType() string { return ifKernel().Params[0].CType }

func (p *planner) steer(o *op.Op, kernel *op.ForKernel, args ...*op.Value) *fragment {
	s := &fragment{kind: codegen.CellStep, op: o, hidden: true, kernel: kernel, args: args}
	p.touchArgs(s)
	return s
}

func (p *planner) signal(steps []*fragment, node *fragment) []*fragment {
	if !p.Conditionals {
		return steps
	}
	flag := node.args[0]
	return append(steps, &fragment{
		kind: codegen.SignalStep, op: node.op, hidden: true, source: node, args: node.args,
		// Counting it as a write puts the signal before the node, which reads the flag.
		touches: []touch{p.touch(flag, op.ReadWrite, byCell, flagType())},
	})
}

// firstElement narrows a condition to the element that counts.
func (p *planner) firstElement(s *fragment, cond *op.Value) *fragment {
	for i := range s.touches {
		if s.touches[i].value == cond {
			s.touches[i].Len = int64(op.Int32.Size)
		}
	}
	return s
}

// enclose makes node touch, as a whole, all that its body touches.
func (p *planner) enclose(node *fragment) *fragment {
	seen := map[op.Range]int{}
	add := func(t touch) {
		if i, ok := seen[t.Range]; ok {
			node.touches[i].write = node.touches[i].write || t.write
			return
		}
		seen[t.Range] = len(node.touches)
		node.touches = append(node.touches, touch{place{Range: t.Range}, t.value, true, t.write})
	}
	add(p.touch(node.args[0], op.Read, anywhere, ""))
	for _, s := range node.body {
		for _, t := range s.touches {
			add(t)
		}
	}
	return node
}

func (p *planner) expandIf(steps []*fragment, o *op.Op, cond *op.Value) []*fragment {
	flags := []*op.Value{p.scratch.cell(op.Int32), p.scratch.cell(op.Int32)}
	steps = append(steps, p.firstElement(p.steer(o, ifKernel(), cond, flags[0], flags[1]), cond))
	var branches []*fragment
	for i, ops := range [][]op.Op{o.Body, o.Else} {
		if body := p.expand(nil, ops, guard{}); len(body) > 0 {
			branch := p.enclose(&fragment{node: IfNode, op: o, args: flags[i : i+1], body: body})
			steps, branches = p.signal(steps, branch), append(branches, branch)
		}
	}
	return append(steps, branches...)
}

// expandLoop expands a While, or with no cond a Repeat whose count may change.
// After each round a test sets a flag that both guards the next round and tells
// the node whether to run its body again, so the count of rounds stays exact.
func (p *planner) expandLoop(steps []*fragment, o *op.Op, cond *op.Value) []*fragment {
	limit := p.bindings.Domain(&o.Domain).Size.X
	rounds := 1
	if n, plain := p.measure(o.Body); plain && p.has(op.PassUnroll) && p.Target.GPU {
		rounds = max(1, min(guardedSteps/max(n, 1), maxGuardedRounds))
		// Spread a known limit evenly, so that few rounds lie past it.
		if most := int64(rounds); o.Domain.Slot == 0 && limit < most*most {
			turns := max(1, (limit+most-1)/most)
			rounds = int(max(1, (limit+turns-1)/turns))
		}
	}
	if rounds > 1 {
		p.note(fmt.Sprintf("%s runs up to %d rounds each time round its body", o.Name(), rounds))
	}
	return p.loop(steps, o, cond, limit, func(body []*fragment, flag *op.Value, test func() *fragment) []*fragment {
		for range rounds {
			var g guard
			if rounds > 1 {
				p.rounds++
				g = guard{flag, p.rounds}
			}
			body = append(p.expand(body, o.Body, g), test())
		}
		return body
	})
}

// loop adds a WhileNode and the steps that start it. fill adds the body, which
// must run test after each round.
func (p *planner) loop(steps []*fragment, o *op.Op, cond *op.Value, limit int64,
	fill func(body []*fragment, flag *op.Value, test func() *fragment) []*fragment,
) []*fragment {
	count, flag, bound := p.scratch.cell(op.Int64), p.scratch.cell(op.Int32), op.IntValue(limit)
	test := func() *fragment {
		if cond == nil {
			return p.steer(o, countKernel(), count, &bound, flag)
		}
		return p.firstElement(p.steer(o, whileKernel(), count, &bound, flag, cond), cond)
	}
	node := &fragment{node: WhileNode, op: o, args: []*op.Value{flag}}
	node.body = p.signal(fill(nil, flag, test), node)
	if cond != nil && !p.Conditionals {
		p.note(o.Name() + " is steered from the host, as this device has no loops of its own")
	}
	return append(p.signal(append(steps, p.steer(o, startKernel(), count), test()), node), p.enclose(node))
}

// expandRepeat puts several rounds in a loop's body, where they can fuse, and the
// rounds that are left over after it.
func (p *planner) expandRepeat(steps []*fragment, o *op.Op, g guard) []*fragment {
	total, rounds := p.bindings.Domain(&o.Domain).Size.X, int64(1)
	if o.Domain.Slot != 0 && p.Conditionals {
		return p.expandLoop(steps, o, nil)
	}
	if o.Domain.Slot == 0 {
		rounds = p.repeatRounds(o)
	}
	repeat := func(steps []*fragment, n int64) []*fragment {
		for range n {
			steps = p.expand(steps, o.Body, g)
		}
		return steps
	}
	switch {
	case len(o.Body) == 0:
		return steps
	case p.inlines(o):
		return repeat(steps, total)
	case p.Conditionals:
		steps = p.loop(steps, o, nil, total/rounds, func(body []*fragment, _ *op.Value, test func() *fragment) []*fragment {
			return append(repeat(body, rounds), test())
		})
	default:
		node := &fragment{node: WhileNode, op: o, args: []*op.Value{p.scratch.cell(op.Int32)}, body: repeat(nil, rounds)}
		steps = append(steps, p.enclose(node))
	}
	node := steps[len(steps)-1]
	node.counted, node.rounds = true, total/rounds
	if rounds > 1 {
		p.note(fmt.Sprintf("%s runs %d rounds each time round its body", o.Name(), rounds))
	}
	return repeat(steps, total%rounds)
}

// repeatRounds is how many rounds of a Repeat one body may hold.
func (p *planner) repeatRounds(o *op.Op) int64 {
	if !p.has(op.PassUnroll) {
		return 1
	}
	budget := repeatedSteps
	if !p.Target.GPU {
		budget = repeatedStepsOnCPU
	}
	n, _ := p.measure(o.Body)
	return int64(max(1, budget/max(n, 1)))
}

// inlines reports whether a Repeat is short enough to need no loop.
func (p *planner) inlines(o *op.Op) bool {
	return o.Kind == op.RepeatOp && o.Domain.Slot == 0 && o.Domain.Size.X < 2*p.repeatRounds(o)
}

// measure estimates the number of steps that ops expand to, and reports whether
// all of them are generated code, which alone can be guarded.
func (p *planner) measure(ops []op.Op) (n int, plain bool) {
	plain = true
	for i := range ops {
		switch o := &ops[i]; o.Kind {
		case op.ForOp, op.FillOp, op.CopyOp:
			n++
		case op.LaunchOp, op.CaptureOp:
			n, plain = n+1, false
		default:
			// Counting any nested loop as large keeps the work here linear, and
			// stops unrolling from multiplying.
			if inner, ok := p.measureShortRepeat(o); ok {
				n += inner
			} else {
				n, plain = n+repeatedSteps, false
			}
		}
	}
	return n, plain
}

func (p *planner) measureShortRepeat(o *op.Op) (int, bool) {
	for i := range o.Body {
		if kind := o.Body[i].Kind; kind != op.ForOp && kind != op.FillOp && kind != op.CopyOp {
			return 0, false
		}
	}
	return int(o.Domain.Size.X) * len(o.Body), p.inlines(o)
}
