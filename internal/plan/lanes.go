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
	h := newHazards()
	for i := range nodes {
		n := &nodes[i]
		var edges []hazard.Edge[op.BufferID]
		edges, n.lane = reducer.Add(h.add(n.touches))
		for _, e := range edges {
			n.Deps = append(n.Deps, Dep{e.From, e.Reason, op.Range{Buffer: e.Space, Off: e.Lo, Len: e.Hi - e.Lo}})
		}
		n.Early = p.has(op.PassEarly) && len(n.Deps) == 1 && p.early(n) && p.early(&nodes[n.Deps[0].Index])
	}
}

// early reports whether n is a kernel that waits for its predecessor by itself.
func (p *planner) early(n *Node) bool {
	if !p.Target.Early {
		return false
	}
	if n.Kind != CompiledNode {
		return n.Kind == GeneratedNode
	}
	return p.Compiled(n.Op.Kernel).Signature.StartsEarly()
}
