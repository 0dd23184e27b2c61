package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
)

// sink moves each element step to a later group if fewer bytes then cross the
// memory bus. In conjugate gradient it moves x += a*p to the update of p, which
// reads p anyway.
func (p *planner) sink(groups []*group, steps []*fragment) []*group {
	for _, s := range steps {
		s.latest = len(groups) - 1
	}
	for _, s := range slices.Backward(steps) {
		if s.kind == codegen.ElementStep {
			p.sinkStep(s, groups[s.group.index+1:max(s.group.index, min(s.latest, s.group.index+window))+1])
		}
		for _, d := range s.after {
			latest := s.group.index
			if d.hard {
				latest--
			}
			d.on.latest = min(d.on.latest, latest)
		}
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return len(g.steps) == 0 })
}

func (p *planner) sinkStep(s *fragment, later []*group) {
	if len(later) == 0 {
		return
	}
	from := s.group
	from.count(s, -1)
	best, least := from, from.traffic(s)
	for _, g := range later {
		if traffic := g.traffic(s); traffic < least && len(g.steps) > 0 && p.refusal(g, s) == "" {
			best, least = g, traffic
		}
	}
	if best == from {
		from.count(s, 1)
		return
	}
	from.steps = slices.DeleteFunc(from.steps, func(other *fragment) bool { return other == s })
	p.join(best, s)
}

// traffic is the bytes that g would load and store for s alone.
func (g *group) traffic(s *fragment) (bytes int64) {
	for i := range s.touches {
		t := &s.touches[i]
		if t.reach != byElement {
			continue
		}
		var r register
		if found := g.find(&t.place); found != nil {
			r = *found
		}
		if t.load && r.loads+r.stores == 0 {
			bytes += t.Len
		}
		if t.write && r.stores == 0 {
			bytes += t.Len
		}
	}
	return bytes
}
