package plan

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
)

// sink moves each element fragment to a later group if fewer bytes then cross the
// memory bus. In conjugate gradient it moves x += a*p to the update of p, which
// reads p anyway.
func (p *planner) sink(groups []*group, fragments []*fragment) []*group {
	for _, f := range fragments {
		f.latest = len(groups) - 1
	}
	for _, f := range slices.Backward(fragments) {
		if f.kind == codegen.ElementStep {
			at := f.group.index
			if last := min(f.latest, at+window); last > at {
				p.sinkFragment(f, groups[at+1:last+1])
			}
		}
		for _, d := range f.after {
			latest := f.group.index
			if d.hard {
				latest--
			}
			d.on.latest = min(d.on.latest, latest)
		}
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return len(g.fragments) == 0 })
}

func (p *planner) sinkFragment(f *fragment, later []*group) {
	from := f.group
	from.count(f, -1)
	best, least := from, from.traffic(f)
	for _, g := range later {
		if traffic := g.traffic(f); traffic < least && len(g.fragments) > 0 && p.refusal(g, f) == "" {
			best, least = g, traffic
		}
	}
	if best == from {
		from.count(f, 1)
		return
	}
	from.fragments = slices.DeleteFunc(from.fragments, func(other *fragment) bool { return other == f })
	p.join(best, f)
}

// traffic is the bytes that g would load and store for f alone.
func (g *group) traffic(f *fragment) (bytes int64) {
	for _, u := range f.uses {
		if u.reach != byElement {
			continue
		}
		r := cmp.Or(g.find(&u.place), &register{})
		if u.Reads() && r.uses == 0 {
			bytes += u.Len
		}
		if u.Writes() && r.stores == 0 {
			bytes += u.Len
		}
	}
	return bytes
}
