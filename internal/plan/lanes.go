package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// A device runs a graph of unbounded width no faster than a chain.
const maxLanes = 16

// A clock holds, for each lane, one more than the index of the last node there
// that a node comes after.
type clock [maxLanes]int32

// link gives nodes their edges. Every node goes on a lane, a chain of nodes, so a
// clock says exactly which edges are implied by others and can be left out.
func (p *planner) link(nodes []Node) {
	lanes := 1
	if p.has(op.PassLanes) {
		lanes = maxLanes
	}
	ts := trackers[*Node]{}
	indices := make(map[*Node]int, len(nodes))
	clocks := make([]clock, len(nodes))
	var tails []int
	var deps []Dep
	for i := range nodes {
		n := &nodes[i]
		indices[n], deps = i, deps[:0]
		ts.add(n.touches, func(*place) *Node { return n }, func(t *touch, c hazard.Conflict[*Node]) {
			deps = append(deps, Dep{indices[c.User], c.Reason(t.load), op.Range{Buffer: t.Buffer, Off: c.Lo, Len: c.Hi - c.Lo}})
		})

		var known clock
		for _, d := range deps {
			known.join(&clocks[d.Index])
		}
		if n.lane = known.lane(tails, lanes); n.lane == len(tails) {
			tails = append(tails, i)
		} else {
			deps = append(deps, Dep{Index: tails[n.lane], reason: "lane"})
			tails[n.lane] = i
		}
		slices.SortStableFunc(deps, func(a, b Dep) int { return b.Index - a.Index })
		for _, d := range deps {
			if int(clocks[i][nodes[d.Index].lane]) <= d.Index {
				n.Deps = append(n.Deps, d)
				clocks[i].join(&clocks[d.Index])
			}
		}
		clocks[i][n.lane] = int32(i + 1)
		n.Early = p.has(op.PassEarly) && len(n.Deps) == 1 && p.early(n) && p.early(&nodes[n.Deps[0].Index])
	}
}

func (c *clock) join(o *clock) {
	for lane := range c {
		c[lane] = max(c[lane], o[lane])
	}
}

// lane picks the lane for a node with this clock: the latest whose last node it
// follows anyway, or else a new one, or else the one that was used longest ago.
func (c *clock) lane(tails []int, lanes int) int {
	followed, oldest := -1, 0
	for lane, tail := range tails {
		if int(c[lane]) > tail && (followed < 0 || tail > tails[followed]) {
			followed = lane
		}
		if tail < tails[oldest] {
			oldest = lane
		}
	}
	switch {
	case followed >= 0:
		return followed
	case len(tails) < lanes:
		return len(tails)
	default:
		return oldest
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
