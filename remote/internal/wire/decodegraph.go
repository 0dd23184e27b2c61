package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// About what a worker spends on the parts of a graph.
const opBytes, valueBytes = 256, 64

// OpBytes is about the memory that o takes, without its bodies.
func OpBytes(o *op.Op) int64 {
	return opBytes + int64(len(o.Group)) + valuesBytes(o.Args) + valuesBytes(o.Uses)
}

func valuesBytes(values []op.Value) (bytes int64) {
	for i := range values {
		bytes += valueBytes + int64(len(values[i].Data))
	}
	return bytes
}

// HeldGraph is a graph that a decoder holds.
type HeldGraph struct {
	op.Graph
	// Slots are those of its last mention. A change replaces them, so that
	// earlier launches keep theirs.
	Slots *op.Slots
	// SlotsBytes is about the memory that they take.
	SlotsBytes int64
	// Fixed spans, for each buffer that the ops name themselves, all that they name.
	Fixed []op.Range

	bytes int64
}

func (d *Decoder) addGraph(m *Graph) error {
	if d.graphs[m.Id] != nil || m.Passes&^uint32(op.AllPasses) != 0 {
		return fmt.Errorf("graph %d exists, or has passes that do not", m.Id)
	}
	g := &HeldGraph{Slots: &op.Slots{Values: each(m.Values, d.value), Domains: each(m.Domains, d.domain)}}
	g.Graph = op.Graph{Name: string(m.Name), Passes: op.Passes(m.Passes), Ops: d.ops(m.Ops, g.Slots, 0)}
	if err := cmp.Or(d.err, g.checkSlots()); err != nil {
		return err
	}
	g.bytes = entryBytes + int64(len(m.Name)) + g.SlotsBytes
	g.scanOps()
	d.graphs[m.Id] = g
	d.graphBytes += g.bytes
	return d.checkHeld()
}

// scanOps sets Fixed, and adds the memory that the ops take to bytes.
func (g *HeldGraph) scanOps() {
	ends := map[op.BufferID]int64{}
	for o := range op.All(g.Ops) {
		g.bytes += OpBytes(o)
		for v := range o.Values {
			if v.Kind == op.MemoryValue {
				ends[v.Buffer] = max(ends[v.Buffer], v.End())
			}
		}
	}
	for buffer, end := range ends {
		g.Fixed = append(g.Fixed, op.Range{Buffer: buffer, Len: end})
	}
}

// checkSlots sets SlotsBytes, and makes sure that all mentions of a temporary agree,
// as the planner sizes it by the first.
func (g *HeldGraph) checkSlots() error {
	seen := map[op.BufferID]*op.Value{}
	g.SlotsBytes = valuesBytes(g.Slots.Values) + int64(len(g.Slots.Domains))*valueBytes
	for i := range g.Slots.Values {
		v := &g.Slots.Values[i]
		switch {
		case !v.Buffer.IsTemp():
		case seen[v.Buffer] == nil:
			seen[v.Buffer] = v
		case *seen[v.Buffer] != *v:
			return errors.New("a temporary has two sizes or two types")
		}
	}
	return nil
}

func (d *Decoder) graph(id uint64) (*HeldGraph, error) {
	if g := d.graphs[id]; g != nil {
		return g, nil
	}
	return nil, fmt.Errorf("there is no graph %d", id)
}

// Launch returns the graph that m names, with its slots brought up to date.
func (d *Decoder) Launch(m *Launch) (*HeldGraph, error) {
	g, err := d.graph(m.Graph)
	if err != nil || len(m.Values)+len(m.Domains) == 0 {
		return g, err
	}
	g.Slots = &op.Slots{
		Values:  changed(d, g.Slots.Values, m.Values, d.value),
		Domains: changed(d, g.Slots.Domains, m.Domains, d.domain),
	}
	return g, cmp.Or(d.err, g.checkSlots())
}

// changed leaves slots as they are, and returns a copy if there are changes.
func changed[T any, M interface{ GetSlot() uint32 }](d *Decoder, slots []T, changes []M, decode func(M) T) []T {
	if len(changes) > 0 {
		slots = slices.Clone(slots)
	}
	for _, m := range changes {
		if slot := d.slot(m.GetSlot(), len(slots)); slot != 0 {
			slots[slot-1] = decode(m)
		}
	}
	return slots
}

// Release drops a graph, and returns it.
func (d *Decoder) Release(id uint64) (*HeldGraph, error) {
	g, err := d.graph(id)
	if err == nil {
		delete(d.graphs, id)
		d.graphBytes -= g.bytes
	}
	return g, err
}
