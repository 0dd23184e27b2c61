package device

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// An executable is a plan with its kernels.
type executable struct {
	*plan.Plan
	graph *graph
	// signature is set for the template of a LaunchOp.
	signature *op.Signature
	// nodes is indexed by id.
	nodes []*plan.Node
	// users lists, for each slot, the ids of the nodes that take it.
	users [][]int
	// hasLoops also counts branches.
	hasLoops, hasCaptures bool
	// loaded is nil until the kernels are compiled.
	loaded   atomic.Pointer[loaded]
	launches atomic.Int64
}

type loaded struct {
	// kernels is indexed by the id of a node.
	kernels []*kernel
	// shape is equal for plans that one native graph can be patched between.
	shape string
}

func newExecutable(g *graph, slots *op.Slots, p *plan.Plan) *executable {
	e := &executable{Plan: p, graph: g, nodes: make([]*plan.Node, p.Count)}
	if slots != nil {
		e.users = make([][]int, len(slots.Values)+1)
	}
	plan.Walk(p.Nodes, func(n *plan.Node) {
		e.nodes[n.ID] = n
		e.hasLoops = e.hasLoops || n.Condition != nil
		e.hasCaptures = e.hasCaptures || n.Kind == plan.CaptureNode
		for _, a := range n.Args {
			if a.Value == nil || a.Value.Slot == 0 {
				continue
			}
			if users := e.users[a.Value.Slot]; len(users) == 0 || users[len(users)-1] != n.ID {
				e.users[a.Value.Slot] = append(users, n.ID)
			}
		}
	})
	return e
}

func (e *executable) sources() (sources []*codegen.Kernel) {
	for _, n := range e.nodes {
		if n.Kind == plan.GeneratedNode {
			sources = append(sources, n.Kernel)
		}
	}
	return sources
}

// load finds the plan's kernels. wait is as for Prepare.
func (x *Executor) load(e *executable, wait bool) error {
	if e.loaded.Load() != nil {
		return nil
	}
	generated, err := x.loader.generatedKernels(e.sources(), wait)
	if err != nil {
		return err
	}
	l := &loaded{kernels: make([]*kernel, len(e.nodes))}
	for id, n := range e.nodes {
		switch n.Kind {
		case plan.GeneratedNode:
			l.kernels[id], generated = generated[0], generated[1:]
			if bytes := int(l.kernels[id].Signature.ParamBytes); bytes > x.info.MaxParamBytes {
				want := fmt.Sprintf("at most %d bytes of arguments", x.info.MaxParamBytes)
				return &op.ArgumentError{Kernel: nodeName(n), Want: want, Got: fmt.Sprint(bytes)}
			}
		case plan.CompiledNode:
			l.kernels[id] = e.graph.kernels[n.Op.Kernel]
		}
	}
	l.shape = string(l.appendShape(nil, e.Nodes))
	e.loaded.Store(l)
	return nil
}

func (l *loaded) appendShape(b []byte, nodes []plan.Node) []byte {
	add := func(numbers ...int) {
		for _, x := range numbers {
			b = binary.AppendUvarint(b, uint64(x))
		}
	}
	add(len(nodes))
	for i := range nodes {
		n := &nodes[i]
		add(int(n.Kind), n.ID, len(n.Deps))
		if n.Early {
			b = append(b, 'e')
		}
		for _, d := range n.Deps {
			add(d.Index)
		}
		if k := l.kernels[n.ID]; k != nil {
			add(int(k.id))
		}
		for _, a := range n.Args {
			if a.Kind == plan.HandleArg {
				add(a.Index)
			}
		}
		b = l.appendShape(append(b, '('), n.Body)
	}
	return b
}
