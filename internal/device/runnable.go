package device

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// A runnable is a plan with its kernels.
type runnable struct {
	*plan.Plan
	// graph is nil for the plan of a single op, and signature is that of its kernel.
	graph     *graph
	signature *op.Signature
	// nodes is indexed by id.
	nodes []*plan.Node
	// users lists, for each slot, the ids of the nodes that take it.
	users           [][]int
	loops, captures bool
	compiled        map[*op.Kernel]*kernel
	loaded          atomic.Pointer[loaded]
	launches        atomic.Int64
}

type loaded struct {
	// kernels is indexed by the id of a node.
	kernels []*kernel
	// shape is equal for plans that one native graph can be patched between.
	shape string
}

func newRunnable(p *plan.Plan, compiled map[*op.Kernel]*kernel, slots int) *runnable {
	r := &runnable{Plan: p, nodes: make([]*plan.Node, p.Count), users: make([][]int, slots+1), compiled: compiled}
	plan.Walk(p.Nodes, func(n *plan.Node) {
		r.nodes[n.ID] = n
		r.loops = r.loops || n.Condition != nil
		r.captures = r.captures || n.Kind == plan.CaptureNode
		for _, a := range n.Args {
			if a.Value == nil || a.Value.Slot == 0 {
				continue
			}
			if users := r.users[a.Value.Slot]; len(users) == 0 || users[len(users)-1] != n.ID {
				r.users[a.Value.Slot] = append(users, n.ID)
			}
		}
	})
	return r
}

func (r *runnable) sources() (sources []*codegen.Kernel) {
	for _, n := range r.nodes {
		if n.Kind == plan.GeneratedNode {
			sources = append(sources, n.Kernel)
		}
	}
	return sources
}

// load finds the plan's kernels. Without wait it reports false rather than compile.
func (x *Executor) load(r *runnable, wait bool) (bool, error) {
	if r.loaded.Load() != nil {
		return true, nil
	}
	generated, err := x.code.generated(r.sources(), wait)
	if generated == nil {
		return false, err
	}
	l := &loaded{kernels: make([]*kernel, len(r.nodes))}
	for id, n := range r.nodes {
		switch n.Kind {
		case plan.GeneratedNode:
			l.kernels[id], generated = generated[0], generated[1:]
			if bytes := int(l.kernels[id].Signature.ParamBytes); bytes > x.info.MaxParamBytes {
				return false, &op.ArgumentError{
					Kernel: nodeName(n), Want: fmt.Sprintf("at most %d bytes of arguments", x.info.MaxParamBytes), Got: fmt.Sprint(bytes),
				}
			}
		case plan.CompiledNode:
			l.kernels[id] = r.compiled[n.Op.Kernel]
		}
	}
	l.shape = string(l.appendShape(nil, r.Nodes))
	r.loaded.Store(l)
	return true, nil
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
		if add(int(n.Kind), n.ID, len(n.Deps)); n.Early {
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
