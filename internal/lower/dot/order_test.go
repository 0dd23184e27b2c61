package dot

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The reducer must keep the order that it is given, and up to maxChains steps it
// cannot run out of chains, so it must keep nothing more.
func TestReducerAgainstFullClosure(t *testing.T) {
	for seed := range uint64(40) {
		rng, n := rand.New(rand.NewPCG(seed, 0)), []int{maxChains, 400}[seed%2]
		r, steps, follows := newReducer(), make([]*box, n), make([][]bool, n)
		closure := func(direct []*box) (all, implied []bool) {
			all, implied = make([]bool, n), make([]bool, n)
			for _, d := range direct {
				for i, f := range follows[d.id] {
					implied[i] = implied[i] || f
				}
			}
			copy(all, implied)
			for _, d := range direct {
				all[d.id] = true
			}
			return all, implied
		}
		for i := range steps {
			steps[i] = &box{id: i}
			var direct []*box
			for _, j := range rng.Perm(i)[:min(i, rng.IntN(8))] {
				direct = append(direct, steps[j])
			}
			follows[i], _ = closure(direct)
			kept := r.reduce(steps[i], direct)
			all, implied := closure(kept)
			if !slices.Equal(all, follows[i]) {
				t.Fatalf("seed %d: step %d lost a dependency", seed, i)
			}
			if n <= maxChains && slices.ContainsFunc(kept, func(s *box) bool { return implied[s.id] }) {
				t.Fatalf("seed %d: step %d kept an implied dependency", seed, i)
			}
		}
	}
}

func TestReducerReachesFarBack(t *testing.T) {
	r, source := newReducer(), &box{}
	r.reduce(source, nil)
	join := source
	for id := 1; id < 3000; id += 3 {
		left, right, next := &box{id: id}, &box{id: id + 1}, &box{id: id + 2}
		r.reduce(left, []*box{join})
		r.reduce(right, []*box{join})
		if kept := r.reduce(next, []*box{source, left, right}); !slices.Equal(kept, []*box{left, right}) {
			t.Fatalf("step %d has %d dependencies, want 2", next.id, len(kept))
		}
		join = next
	}
}
