package dot

import (
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
)

// A dependency makes a box wait for an earlier one.
type dependency struct {
	on *box
	// flows says that the later box reads what the earlier one wrote.
	flows bool
}

// A recording is the space of one Record of an event. Each has its own, because a
// Record waits for no earlier use of its event.
type recording struct {
	event *datum
	by    *box
}

// order gives each box of a block its dependencies. A loop or a branch counts as one
// box that uses all that its arms do.
func (p *picture) order(boxes []*box) {
	var graph hazard.Graph[space]
	var reducer hazard.Reducer[space]
	lastRecord := map[*datum]*box{}
	for _, b := range boxes {
		var uses []hazard.Use[space]
		var barrier hazard.Barrier
		for _, inner := range p.boxes[b.id : b.last.id+1] {
			barrier = barrier.Or(inner.barrier)
			for _, u := range inner.uses {
				if u.kind == eventDatum {
					if u.Access.Writes() {
						lastRecord[u.datum] = b
					}
					u.Space = recording{u.datum, lastRecord[u.datum]}
				}
				uses = append(uses, u.Use)
			}
		}
		edges := graph.Add(uses, barrier)
		flows := map[int]bool{}
		for _, e := range edges {
			flows[e.From] = flows[e.From] || e.Reason == hazard.ReadAfterWrite
		}
		kept, _ := reducer.Add(edges)
		for _, e := range slices.Backward(kept) {
			b.waits = append(b.waits, dependency{boxes[e.From], flows[e.From]})
		}
	}
}
