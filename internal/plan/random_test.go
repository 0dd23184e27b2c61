package plan

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

var seeds = flag.Uint64("seeds", 500, "the number of random graphs")

// A maker makes random graphs on a few small buffers, so that they often overlap.
type maker struct {
	*rand.Rand
	bindings op.Slots
}

const (
	buffers, bufferLength = 3, 8
	scalarSlots           = 2
)

func (m *maker) memory(n int64) op.Value {
	if m.IntN(5) == 0 {
		return memory(op.TempBuffer(int(n)*2+m.IntN(2)), op.Int32, n)
	}
	id := op.BufferID(1 + m.IntN(buffers))
	if n == 1 && m.IntN(4) > 0 {
		return slice(memory(buffers+1, op.Int32, bufferLength), m.Int64N(bufferLength), 1)
	}
	v := slice(memory(id, op.Int32, bufferLength), []int64{0, 0, 0, 1, 4}[m.IntN(5)], n)
	if m.IntN(8) == 0 {
		m.bindings.Values = append(m.bindings.Values, v)
		return op.Value{Slot: int32(len(m.bindings.Values))}
	}
	return v
}

func (m *maker) scalar() op.Value {
	return []op.Value{number(m.Int32N(9)), {Slot: 1 + m.Int32N(scalarSlots)}, m.memory(1)}[m.IntN(3)]
}

func (m *maker) ops(count, depth int) (ops []op.Op) {
	for len(ops) < count {
		if o := m.op(depth); o.Check(&m.bindings, opaqueSignature(nil).Signature) == nil {
			ops = append(ops, o)
		}
	}
	return ops
}

func (m *maker) op(depth int) op.Op {
	n := []int64{1, 1, 1, 4, 4, 4, 4, 3}[m.IntN(8)]
	x, y := m.memory(n), m.memory(n)
	switch m.IntN(12 + 3*min(depth, 1)) {
	case 0, 1, 2:
		return each(axpy, m.scalar(), x, y)
	case 3, 4:
		return each(square, x, y)
	case 5:
		return each(mirror, x, y)
	case 6:
		return each(total, x, m.memory(1))
	case 7:
		return each(often, m.scalar(), y)
	case 8:
		return op.Op{Kind: op.FillOp, Args: []op.Value{y, m.scalar()}}
	case 9:
		return op.Op{Kind: op.CopyOp, Args: []op.Value{y, x}}
	case 10:
		return each(poke, x, y)
	case 11:
		return launch(x, y)
	case 12:
		return branch(x, m.ops(m.IntN(3), depth-1), m.ops(m.IntN(3), depth-1))
	case 13:
		cond := m.memory(1)
		return while(cond, m.Int64N(20), append(m.ops(m.IntN(5), depth-1), each(often, number(m.Int32N(9)), cond))...)
	default:
		loop := repeat([]int64{0, 1, 2, 3, 5, 37}[m.IntN(6)], m.ops(m.IntN(5), depth-1)...)
		if m.IntN(3) == 0 {
			m.bindings.Domains = append(m.bindings.Domains, loop.Domain)
			loop.Domain = op.Domain{Slot: int32(len(m.bindings.Domains))}
		}
		return loop
	}
}

func TestRandomPlans(t *testing.T) {
	for seed := range *seeds {
		m := maker{Rand: rand.New(rand.NewPCG(seed, 0)), bindings: op.Slots{Values: []op.Value{number(3), number(5)}}}
		ops, opts := m.ops(1+m.IntN(30), 2), []Options{gpu, gpu, gpu, processor}[seed%4]
		opts.Conditionals = opts.Conditionals && m.IntN(4) > 0
		if m.IntN(3) == 0 {
			opts.Passes &= op.Passes(m.Uint32())
		}
		p := Build(ops, &m.bindings, opts)
		if err := checkOrder(p.Nodes, &m.bindings); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if err := checkResult(ops, p, &m.bindings, opts); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func checkResult(ops []op.Op, p *Plan, b *op.Slots, opts Options) error {
	serial := machine{Slots: b, memory: map[op.Range]*int64{}}
	planned := machine{
		Slots: b, planned: true, signalled: opts.Conditionals,
		memory: map[op.Range]*int64{}, signals: map[int]int64{},
	}
	serial.runOps(ops)
	planned.runNodes(p.Nodes)
	for _, m := range []machine{serial, planned} {
		for r := range m.memory {
			v := op.Value{Kind: op.MemoryValue, Range: r}
			if got, want := *planned.at(&v, 0), *serial.at(&v, 0); got != want && !r.Buffer.IsTemp() {
				return fmt.Errorf("byte %d of buffer %d has %d, want %d", r.Off, r.Buffer, got, want)
			}
		}
	}
	return nil
}

type access struct {
	op.Range
	write bool
}

func (a access) conflicts(o access) bool { return (a.write || o.write) && a.Overlaps(o.Range) }

// accesses reads what a node touches from its arguments alone. The condition of a
// loop or a branch counts as one more buffer.
func accesses(n *Node, b *op.Slots) (list []access) {
	handle := func(id int) op.Range { return op.Range{Buffer: op.BufferID(100 + id), Len: 1} }
	if n.Condition != nil {
		list = append(list, access{n.Condition.Range, false}, access{handle(n.ID), false})
	}
	for j, a := range n.Args {
		switch a.Kind {
		case HandleArg:
			list = append(list, access{handle(a.Index), true})
		case AddressArg:
			r := b.Value(a.Value).Range
			isOfArg := func(c codegen.Cell) bool { return c.Load == j || c.Store == j }
			if n.Kernel != nil && slices.ContainsFunc(n.Kernel.Cells, isOfArg) {
				r.Len = int64(b.Value(a.Value).Type.Size)
			}
			list = append(list, access{r, a.Written})
		}
	}
	for j := range n.Body {
		list = append(list, accesses(&n.Body[j], b)...)
	}
	return list
}

// checkOrder checks that a path of edges joins any two nodes that conflict, and that
// a kernel of several blocks stores only to memory that it reaches in no other way.
func checkOrder(nodes []Node, b *op.Slots) error {
	follows, touched := make([][]bool, len(nodes)), make([][]access, len(nodes))
	for j := range nodes {
		n := &nodes[j]
		follows[j], touched[j] = make([]bool, j), accesses(n, b)
		for _, d := range n.Deps {
			follows[j][d.Index] = true
			for earlier, does := range follows[d.Index] {
				follows[j][earlier] = follows[j][earlier] || does
			}
		}
		for k, a := range touched[j] {
			for earlier, does := range follows[j] {
				if !does && slices.ContainsFunc(touched[earlier], a.conflicts) {
					return fmt.Errorf("nothing orders nodes %d and %d, which share %v", nodes[earlier].ID, n.ID, a)
				}
			}
			if n.Kind == GeneratedNode && n.Op != nil && slices.ContainsFunc(touched[j][:k], a.conflicts) {
				return fmt.Errorf("the blocks of node %d race on %v", n.ID, a)
			}
		}
		if n.Early && (len(n.Deps) != 1 || n.Condition != nil || nodes[n.Deps[0].Index].Condition != nil) {
			return fmt.Errorf("node %d starts early, but is not one kernel after another", n.ID)
		}
		if err := checkOrder(n.Body, b); err != nil {
			return err
		}
	}
	return nil
}

// Kernels of several blocks leave the cells that they change in shadows, and no one
// kernel may have room to write them all back.
func TestArgumentsFit(t *testing.T) {
	opts := Options{Passes: op.AllPasses, Target: codegen.Target{Language: op.OpenCL, GPU: true}, MaxParamBytes: 1024}
	x, y, cells := memory(1, op.Int32, 4), memory(2, op.Int32, 4), memory(3, op.Int32, 99)
	for first := range int64(maxShadowed + 1) {
		ops := []op.Op{each(mirror, x, y)}
		for k := range first {
			ops = append(ops, each(often, slice(cells, k, 1), slice(cells, k+1, 1)))
		}
		ops = append(ops, each(total, y, slice(cells, 98, 1)), each(axpy, slice(cells, 98, 1), x, y))
		for k := range int64(24) {
			ops = append(ops, each(often, slice(cells, 98, 1), slice(cells, 50+k, 1)))
		}
		Walk(Build(ops, nil, opts).Nodes, func(n *Node) {
			bytes := 0
			for _, p := range n.Kernel.Params {
				// On OpenCL a pointer is a buffer and an offset.
				bytes += int(p.Type.Size) + 16*int(truth(p.Address))
			}
			if bytes > opts.MaxParamBytes {
				t.Errorf("%d cells: node %d takes %d bytes", first, n.ID, bytes)
			}
		})
	}
}

func TestLargeStructsAreZeroedWithNoArgumentOfTheirSize(t *testing.T) {
	tile := op.Type{Class: op.Struct, Size: 8192}
	o := op.Op{Kind: op.CopyOp, Args: []op.Value{memory(1, tile, 2), memory(op.TempBuffer(0), tile, 2)}}
	zero := Build([]op.Op{o}, nil, gpu).Nodes[0]
	tooLarge := slices.ContainsFunc(zero.Args, func(a Arg) bool { return int(a.Type.Size) > gpu.MaxParamBytes })
	if bytes := zero.Op.Points(nil).Count() * int64(zero.Kernel.Arrays[0].Type.Size); tooLarge || bytes != 2*8192 {
		t.Errorf("the first kernel zeroes %d bytes and takes %v", bytes, zero.Args)
	}
}
