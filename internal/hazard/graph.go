package hazard

import (
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// Use is a node's use of the bytes from Lo to Hi of one address space.
type Use[Space comparable] struct {
	Space  Space
	Lo, Hi int64
	Access op.Access
}

// Barrier orders a node with others whatever memory they use.
type Barrier struct {
	// AfterAll makes it wait for all earlier nodes, and BeforeAll all later ones for it.
	AfterAll, BeforeAll bool
}

// Or returns the barrier of a node that stands for two.
func (b Barrier) Or(other Barrier) Barrier {
	return Barrier{AfterAll: b.AfterAll || other.AfterAll, BeforeAll: b.BeforeAll || other.BeforeAll}
}

// The reasons for an Edge.
const (
	ReadAfterWrite  = "read after write"
	WriteAfterRead  = "write after read"
	WriteAfterWrite = "write after write"
	BarrierReason   = "barrier"
	LaneReason      = "lane"
)

// Edge makes a node wait for an earlier one.
type Edge[Space comparable] struct {
	// From numbers the earlier node. The first that was added is 0.
	From   int
	Reason string

	// The rest is set if memory is the reason. Use and FromUse are the indices of the
	// two uses that conflict. One that Budget has added comes after the node's own.
	Use, FromUse int
	Space        Space
	Lo, Hi       int64
}

// Graph finds the edges between nodes that are added in the order of their meaning.
// The zero Graph is empty.
type Graph[Space comparable] struct {
	// Budget, if not 0, keeps the number of edges linear. Where some nodes write rows of
	// a table and others read all of it, every pair conflicts. So once the uses of a
	// space have had this many conflicts each, its next user counts as writing the whole
	// of it, and stands in for all before.
	Budget int

	spaces map[Space]*space
	count  int
	// barriers holds the latest node that is BeforeAll, if there is one, and unjoined
	// the nodes that no node which is AfterAll has waited for.
	barriers, unjoined []int
	edges              []Edge[Space]
}

type space struct {
	Tracker[user]
	// end bounds the uses so far, and credit is how many conflicts they may yet have.
	end    int64
	credit int
}

// A user is one use of a node. It counts nodes from 1, as the zero user is nobody.
type user struct{ node, use int32 }

// Add adds a node and returns the edges that lead to it, which are valid until the
// next call. They are in the order of its uses, and several may come from one node.
func (g *Graph[Space]) Add(uses []Use[Space], barrier Barrier) []Edge[Space] {
	g.edges = g.edges[:0]
	all := slices.Clip(uses)
	for i, u := range uses {
		s := g.space(u.Space)
		if g.Budget > 0 && s.credit < 0 {
			all = append(all, Use[Space]{Space: u.Space, Hi: s.end, Access: u.Access | op.Write})
			s.credit = 0
		}
		s.end = max(s.end, u.Hi)
		s.credit += g.Budget - g.addEdges(s, u, i)
	}
	for i := len(uses); i < len(all); i++ {
		s := g.spaces[all[i].Space]
		s.credit += g.Budget
		g.addEdges(s, all[i], i)
	}
	g.addBarrierEdges(barrier)

	g.count++
	for i, u := range all {
		g.spaces[u.Space].Record(u.Lo, u.Hi, u.Access.Writes(), user{int32(g.count), int32(i)})
	}
	return g.edges
}

func (g *Graph[Space]) space(name Space) *space {
	s := g.spaces[name]
	if s == nil {
		if g.spaces == nil {
			g.spaces = map[Space]*space{}
		}
		s = new(space)
		g.spaces[name] = s
	}
	return s
}

// addEdges adds an edge for each conflict of one use, and returns how many it has.
func (g *Graph[Space]) addEdges(s *space, u Use[Space], index int) int {
	before := len(g.edges)
	s.Conflicts(u.Lo, u.Hi, u.Access.Writes(), func(c Conflict[user]) {
		reason := WriteAfterWrite
		if !c.Wrote {
			reason = WriteAfterRead
		} else if u.Access.Reads() {
			reason = ReadAfterWrite
		}
		g.edges = append(g.edges, Edge[Space]{
			From: int(c.User.node) - 1, Reason: reason,
			Use: index, FromUse: int(c.User.use), Space: u.Space, Lo: c.Lo, Hi: c.Hi,
		})
	})
	return len(g.edges) - before
}

func (g *Graph[Space]) addBarrierEdges(barrier Barrier) {
	earlier := g.barriers
	if barrier.AfterAll {
		earlier, g.unjoined = g.unjoined, nil
	}
	for _, from := range earlier {
		g.edges = append(g.edges, Edge[Space]{From: from, Reason: BarrierReason})
	}
	g.unjoined = append(g.unjoined, g.count)
	if barrier.BeforeAll {
		g.barriers = []int{g.count}
	}
}
