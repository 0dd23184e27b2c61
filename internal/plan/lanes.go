package plan

import (
	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// A device runs a graph of unbounded width no faster than a chain.
const maxLanes = 16

// link gives nodes their lanes and their edges, without those that others imply.
func (p *planner) link(nodes []Node) {
	reducer := hazard.Reducer[op.BufferID]{MaxLanes: 1}
	if p.has(op.PassLanes) {
		reducer.MaxLanes = maxLanes
	}
	edgesTo := newEdgeFinder()
	for i := range nodes {
		n := &nodes[i]
		var edges []hazard.Edge[op.BufferID]
		edges, n.lane = reducer.Add(edgesTo(n.uses))
		for _, e := range edges {
			n.Deps = append(n.Deps, Dep{e.From, e.Reason, op.Range{Buffer: e.Space, Off: e.Lo, Len: e.Hi - e.Lo}})
		}
		if p.has(op.PassEarly) && p.Target.Early && len(n.Deps) == 1 {
			n.Early = p.startsEarly(n) && p.startsEarly(&nodes[n.Deps[0].Index])
		}
	}
}

// startsEarly reports whether n is a kernel that waits for its predecessor by itself.
func (p *planner) startsEarly(n *Node) bool {
	return n.Kind == GeneratedNode || n.Kind == CompiledNode && p.Compiled(n.Op.Kernel).Signature.StartsEarly()
}
