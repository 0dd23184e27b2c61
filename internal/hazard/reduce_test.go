package hazard

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func edgesFrom(nodes ...int) (edges []Edge[string]) {
	for _, from := range nodes {
		edges = append(edges, Edge[string]{From: from})
	}
	return edges
}

// A closure says, for each node, which nodes it comes after.
type closure [][]bool

// through returns what a node with these edges comes after, and what it comes after
// through more than one edge.
func (c closure) through(edges []Edge[string]) (all, implied []bool) {
	implied = make([]bool, len(c))
	for _, e := range edges {
		for i, follows := range c[e.From] {
			implied[i] = implied[i] || follows
		}
	}
	all = slices.Clone(implied)
	for _, e := range edges {
		all[e.From] = true
	}
	return all, implied
}

func randomEdges(rng *rand.Rand, node int) []Edge[string] {
	return edgesFrom(rng.Perm(node)[:min(node, rng.IntN(8))]...)
}

// The reducer must keep the order that it is given, and up to maxClock nodes its
// clocks are exact, so it must keep nothing more.
func TestReducerAgainstFullClosure(t *testing.T) {
	for seed := range uint64(40) {
		rng, n := rand.New(rand.NewPCG(seed, 0)), []int{maxClock, 400}[seed%2]
		var r Reducer[string]
		follows := make(closure, n)
		for i := range n {
			edges := randomEdges(rng, i)
			follows[i], _ = follows.through(edges)
			kept, _ := r.Add(edges)
			all, implied := follows.through(kept)
			if !slices.Equal(all, follows[i]) {
				t.Fatalf("seed %d: node %d lost an edge", seed, i)
			}
			if n <= maxClock && slices.ContainsFunc(kept, func(e Edge[string]) bool { return implied[e.From] }) {
				t.Fatalf("seed %d: node %d kept an implied edge", seed, i)
			}
		}
	}
}

func TestReducerKeepsToItsLanes(t *testing.T) {
	const n = 200
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 1))
		r := Reducer[string]{MaxLanes: 1 + int(seed%4)}
		follows, last := make(closure, n), map[int]int{}
		for i := range n {
			edges := randomEdges(rng, i)
			kept, lane := r.Add(slices.Clone(edges))
			all, implied := follows.through(kept)
			if before, used := last[lane]; lane >= r.MaxLanes || used && !all[before] {
				t.Fatalf("seed %d: node %d does not follow lane %d of %d", seed, i, lane, r.MaxLanes)
			}
			if slices.ContainsFunc(edges, func(e Edge[string]) bool { return !all[e.From] }) {
				t.Fatalf("seed %d: node %d lost an edge", seed, i)
			}
			if slices.ContainsFunc(kept, func(e Edge[string]) bool { return implied[e.From] }) {
				t.Fatalf("seed %d: node %d kept an implied edge", seed, i)
			}
			follows[i], last[lane] = all, i
		}
	}
}

func TestReducerReachesFarBack(t *testing.T) {
	var r Reducer[string]
	r.Add(nil)
	for join := 0; join < 3000; join += 3 {
		r.Add(edgesFrom(join))
		r.Add(edgesFrom(join))
		if kept, _ := r.Add(edgesFrom(0, join+1, join+2)); !slices.Equal(kept, edgesFrom(join+2, join+1)) {
			t.Fatalf("node %d keeps %v, want the two nodes before it", join+3, kept)
		}
	}
}
