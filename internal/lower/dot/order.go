package dot

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// A dependency makes a step wait for an earlier one.
type dependency struct {
	on *box
	// flows says that the later step reads what the earlier one wrote.
	flows bool
}

// order gives each step of a block its dependencies. A loop or a branch counts as
// one step that touches all that its arms do.
func order(steps []*box) {
	trackers := map[any]*hazard.Tracker[*box]{}
	reducer := newReducer()
	var gate *box
	var sinceBarrier []*box
	for _, s := range steps {
		flows := map[*box]bool{}
		if gate != nil {
			flows[gate] = false
		}
		if s.afterAll {
			for _, earlier := range sinceBarrier {
				flows[earlier] = false
			}
			sinceBarrier = sinceBarrier[:0]
		}
		if sinceBarrier = append(sinceBarrier, s); s.beforeAll {
			gate = s
		}
		track(trackers, s, flows)
		for _, on := range reducer.reduce(s, slices.Collect(maps.Keys(flows))) {
			s.waits = append(s.waits, dependency{on, flows[on]})
		}
	}
}

// track adds to flows the steps whose uses conflict with those of s.
func track(trackers map[any]*hazard.Tracker[*box], s *box, flows map[*box]bool) {
	uses := s.allUses(nil)
	for _, u := range uses {
		if trackers[u.space] == nil {
			trackers[u.space] = new(hazard.Tracker[*box])
		}
		reads := u.access&op.Read != 0
		// Recording an event waits for no earlier use of it.
		if u.kind == eventDatum && !reads {
			continue
		}
		trackers[u.space].Conflicts(u.lo, u.hi, u.access&op.Write != 0, func(c hazard.Conflict[*box]) {
			flows[c.User] = flows[c.User] || c.Wrote && reads
		})
	}
	for _, u := range uses {
		trackers[u.space].Record(u.lo, u.hi, u.access&op.Write != 0, s)
	}
}

func (s *box) allUses(uses []use) []use {
	uses = append(uses, s.uses...)
	for _, arm := range s.arms {
		for _, inner := range arm.steps {
			uses = inner.allUses(uses)
		}
	}
	return uses
}

// maxChains keeps the cost of a dependency constant. Past it some implied
// dependencies may stay; a needed one is never lost.
const maxChains = 64

// A reducer drops the dependencies that others imply. It splits the steps into
// chains, so that all that a step follows is told by one mark on each chain.
type reducer struct {
	chains  map[*box]*chain
	follows map[*box][]mark
	// reach is the marks of the step in hand.
	reach map[*chain]int
}

// A chain is a run of steps that each wait for the one before. All three fields
// are ids of steps; asked is the latest that depended on the chain.
type chain struct{ first, last, asked int }

// A mark stands for the steps of a chain up to an id.
type mark struct {
	*chain
	id int
}

func newReducer() *reducer {
	return &reducer{map[*box]*chain{}, map[*box][]mark{}, map[*chain]int{}}
}

// reduce takes the steps of a block in order, and returns the earlier ones that s
// must name, earliest first.
func (r *reducer) reduce(s *box, earlier []*box) (kept []*box) {
	slices.SortFunc(earlier, func(a, b *box) int { return b.id - a.id })
	var own *chain
	for _, e := range earlier {
		c := r.chains[e]
		c.asked = s.id
		if id, ok := r.reach[c]; ok && id >= e.id {
			continue
		}
		kept, r.reach[c] = append(kept, e), e.id
		for _, m := range r.follows[e] {
			r.reach[m.chain] = max(r.reach[m.chain], m.id)
		}
		if c.last == e.id && (own == nil || c.first < own.first) {
			own = c
		}
	}
	if own == nil {
		own = &chain{first: s.id}
	}
	own.last, r.chains[s], r.follows[s] = s.id, own, r.takeMarks()
	slices.Reverse(kept)
	return kept
}

// takeMarks empties reach, and returns the marks on the chains most recently in demand.
func (r *reducer) takeMarks() []mark {
	marks := make([]mark, 0, len(r.reach))
	for c, id := range r.reach {
		marks = append(marks, mark{c, id})
	}
	if len(marks) <= maxChains {
		clear(r.reach)
		return marks
	}
	// A map that was once large is slow to clear ever after.
	r.reach = map[*chain]int{}
	slices.SortFunc(marks, func(a, b mark) int { return cmp.Or(b.asked-a.asked, b.id-a.id) })
	return slices.Clone(marks[:maxChains])
}
