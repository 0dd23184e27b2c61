package hazard

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
)

func TestGraphEdges(t *testing.T) {
	type uses = []Use[string]
	var g Graph[string]
	for i, node := range []struct {
		uses    uses
		barrier Barrier
		want    []string
	}{
		{uses: uses{{"x", 0, 8, op.Write}}},
		{uses: uses{{"x", 4, 12, op.Read}, {"y", 0, 8, op.Write}}, want: []string{"0 read after write x[4:8]"}},
		{uses: uses{{"x", 8, 16, op.Write}}, want: []string{"1 write after read x[8:12]"}},
		{uses: uses{{"y", 0, 4, op.Write}}, want: []string{"1 write after write y[0:4]"}},
		{barrier: Barrier{BeforeAll: true}},
		{want: []string{"4 barrier [0:0]"}},
	} {
		var got []string
		for _, e := range g.Add(node.uses, node.barrier) {
			got = append(got, fmt.Sprintf("%d %s %s[%d:%d]", e.From, e.Reason, e.Space, e.Lo, e.Hi))
		}
		if !slices.Equal(got, node.want) {
			t.Errorf("node %d has the edges %q, want %q", i, got, node.want)
		}
	}
	for _, want := range []int{6, 1} {
		if edges := g.Add(nil, Barrier{AfterAll: true}); len(edges) != want {
			t.Errorf("a node after all others has %d edges, want %d", len(edges), want)
		}
	}
}

func TestBudgetKeepsEdgesLinear(t *testing.T) {
	const rows, budget = 1000, 8
	g, edges := Graph[string]{Budget: budget}, 0
	for row := range int64(rows) {
		edges += len(g.Add([]Use[string]{{"table", row, row + 1, op.Write}}, Barrier{}))
	}
	for range rows {
		edges += len(g.Add([]Use[string]{{"table", 0, rows, op.Read}}, Barrier{}))
	}
	if most := 4 * budget * 2 * rows; edges > most {
		t.Errorf("%d writers of rows and as many readers of all have %d edges, want at most %d", rows, edges, most)
	}
}

// The use that stands in for a whole space earns credit as any other does.
func TestBudgetCreditsTheWholeSpace(t *testing.T) {
	const rows = 4
	g := Graph[string]{Budget: 2}
	for row := range int64(rows) {
		g.Add([]Use[string]{{"table", row, row + 1, op.Write}}, Barrier{})
	}
	var standIns []int
	for reader := range 8 {
		edges := g.Add([]Use[string]{{"table", 0, rows, op.Read}}, Barrier{})
		if edges[len(edges)-1].Use > 0 {
			standIns = append(standIns, reader)
		}
	}
	if !slices.Equal(standIns, []int{5}) {
		t.Errorf("readers %v count as writing the table, want only 5", standIns)
	}
}
