package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// About what a worker spends on the parts of a graph.
const opBytes, valueBytes = 256, 64

// OpBytes is about the memory that op takes, without its bodies.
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
	// Bindings are those of its last mention. A change replaces them, so that
	// earlier launches keep theirs.
	Bindings *op.Slots
	// BindingsBytes is about the memory that they take.
	BindingsBytes int64
	// Fixed spans, for each buffer that the ops name themselves, all that they name.
	Fixed []op.Range

	bytes int64
}

func (d *Decoder) addGraph(m *Graph) (err error) {
	if d.graphs[m.Id] != nil || m.Passes&^uint32(op.AllPasses) != 0 {
		return fmt.Errorf("graph %d exists, or has passes that do not", m.Id)
	}
	b := &op.Slots{Values: make([]op.Value, len(m.Values)), Domains: make([]op.Domain, len(m.Shapes))}
	for i, v := range m.Values {
		if b.Values[i], err = v.content(); err != nil {
			return err
		}
	}
	for i, s := range m.Shapes {
		if b.Domains[i], err = s.content(); err != nil {
			return err
		}
	}
	g := &HeldGraph{Graph: op.Graph{Name: string(m.Name), Passes: op.Passes(m.Passes)}, Bindings: b}
	if g.Ops, err = d.ops(m.Ops, g, 0); err != nil {
		return err
	}
	if err := g.measure(); err != nil {
		return err
	}
	g.bytes = entryBytes + int64(len(m.Name)) + g.BindingsBytes
	g.survey()
	d.graphs[m.Id] = g
	d.graphBytes += g.bytes
	return d.checkHeld()
}

// survey finds Fixed, and counts the ops' memory.
func (g *HeldGraph) survey() {
	ends := map[op.BufferID]int64{}
	_ = op.Walk(g.Ops, func(o *op.Op) error {
		g.bytes += OpBytes(o)
		for _, values := range [][]op.Value{o.Args, o.Uses} {
			for i := range values {
				if v := &values[i]; v.Kind == op.MemoryValue {
					ends[v.Buffer] = max(ends[v.Buffer], v.End())
				}
			}
		}
		return nil
	})
	for buffer, end := range ends {
		g.Fixed = append(g.Fixed, op.Range{Buffer: buffer, Len: end})
	}
}

// measure also makes sure that all mentions of a temporary agree, as the
// planner sizes it by the first.
func (g *HeldGraph) measure() error {
	seen := map[op.BufferID]*op.Value{}
	g.BindingsBytes = valuesBytes(g.Bindings.Values) + int64(len(g.Bindings.Domains))*valueBytes
	for i := range g.Bindings.Values {
		switch v := &g.Bindings.Values[i]; {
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
	if err != nil || len(m.Values)+len(m.Shapes) == 0 {
		return g, err
	}
	b := *g.Bindings
	if b.Values, err = changed(b.Values, m.Values); err != nil {
		return nil, err
	}
	if b.Domains, err = changed(b.Domains, m.Shapes); err != nil {
		return nil, err
	}
	g.Bindings = &b
	return g, g.measure()
}

type change[T any] interface {
	GetSlot() uint32
	content() (T, error)
}

func changed[T any, C change[T]](slots []T, changes []C) (_ []T, err error) {
	if len(changes) > 0 {
		slots = slices.Clone(slots)
	}
	for _, c := range changes {
		slot := c.GetSlot()
		if slot == 0 || int64(slot) > int64(len(slots)) {
			return nil, errSlot(slot, len(slots))
		}
		if slots[slot-1], err = c.content(); err != nil {
			return nil, err
		}
	}
	return slots, nil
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
