package hazard

import (
	"cmp"
	"slices"
)

// maxClock keeps the cost of an edge constant. With more lanes than this some implied
// edges may stay; a needed one is never lost.
const maxClock = 64

// Reducer drops the edges that others imply: a transitive reduction, one node at a time.
//
// It puts every node on a lane, a chain of nodes that each wait for the one before.
// All that a node waits for is then told by its vector clock: the last node of each
// lane that it comes after. The zero Reducer is empty.
type Reducer[Space comparable] struct {
	// MaxLanes, if not 0, limits the lanes. A node that would need another waits for
	// the lane that was used longest ago, by an edge with LaneReason.
	MaxLanes int

	lanes []lane
	nodes []placed
	// clock lists the lanes that the node being added comes after.
	clock []int32
	// clocks is the memory of the nodes' clocks.
	clocks []int32
}

type lane struct {
	// last is its last node, and needed the latest node with an edge from it.
	last, needed int
	// reached is its last node that the node being added comes after, or none.
	reached int
}

const none = -1

type placed struct {
	lane int32
	// clock has the last node of each lane that this one comes after.
	clock []int32
}

// Add adds a node with these edges. It returns the edges that it must keep, latest
// first and in the same slice, and the node's lane.
func (r *Reducer[Space]) Add(edges []Edge[Space]) ([]Edge[Space], int) {
	kept := r.reduce(edges)
	index := r.followedLane()
	if index == none && len(r.lanes) == r.MaxLanes && r.MaxLanes > 0 {
		oldest := slices.MinFunc(r.lanes, func(a, b lane) int { return a.last - b.last })
		index = int(r.nodes[oldest.last].lane)
		r.resetClock()
		kept = r.reduce(append(kept, Edge[Space]{From: oldest.last, Reason: LaneReason}))
	}
	return kept, r.place(index)
}

// reduce sets the clock from edges, and drops those that add nothing to it.
func (r *Reducer[Space]) reduce(edges []Edge[Space]) []Edge[Space] {
	slices.SortStableFunc(edges, func(a, b Edge[Space]) int { return b.From - a.From })
	kept := edges[:0]
	for _, e := range edges {
		from := &r.nodes[e.From]
		r.lanes[from.lane].needed = len(r.nodes)
		if r.lanes[from.lane].reached >= e.From {
			continue
		}
		kept = append(kept, e)
		r.reach(int32(e.From))
		for _, earlier := range from.clock {
			r.reach(earlier)
		}
	}
	return kept
}

func (r *Reducer[Space]) reach(node int32) {
	index := r.nodes[node].lane
	l := &r.lanes[index]
	if l.reached == none {
		r.clock = append(r.clock, index)
	}
	l.reached = max(l.reached, int(node))
}

func (r *Reducer[Space]) resetClock() {
	for _, index := range r.clock {
		r.lanes[index].reached = none
	}
	r.clock = r.clock[:0]
}

// followedLane returns the latest lane whose last node the new one waits for anyway.
func (r *Reducer[Space]) followedLane() int {
	best, latest := none, none
	for _, index := range r.clock {
		if l := r.lanes[index]; l.reached == l.last && l.last > latest {
			best, latest = int(index), l.last
		}
	}
	return best
}

// place puts the new node on a lane, or with none on a new one, and returns that.
func (r *Reducer[Space]) place(index int) int {
	if index == none {
		index = len(r.lanes)
		r.lanes = append(r.lanes, lane{reached: none})
	}
	if len(r.clock) > maxClock {
		// The lanes that edges came from most recently are the likeliest to matter again.
		slices.SortFunc(r.clock, func(i, j int32) int {
			a, b := &r.lanes[i], &r.lanes[j]
			return cmp.Or(b.needed-a.needed, b.reached-a.reached)
		})
	}
	start := len(r.clocks)
	for _, reached := range r.clock[:min(len(r.clock), maxClock)] {
		r.clocks = append(r.clocks, int32(r.lanes[reached].reached))
	}
	r.resetClock()
	r.lanes[index].last = len(r.nodes)
	r.nodes = append(r.nodes, placed{int32(index), r.clocks[start:]})
	return index
}
