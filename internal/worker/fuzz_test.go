package worker

import (
	"slices"
	"testing"

	"github.com/kernflow/kernflow/internal/codegen"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
	"github.com/kernflow/kernflow/internal/wire"
)

// seeds holds every kind of command, op and value.
func seeds() (all []*script) {
	next := func() *script {
		all = append(all, new(script))
		return all[len(all)-1]
	}
	x, y, cell := ints(1, 0, 8), ints(2, 4, 8), ints(3, 0, 1)
	pair := ir.Type{Class: ir.Struct, Size: 8}
	pairs := ir.Value{Kind: ir.MemoryValue, Type: pair, Range: x.Range}
	total := must(codegen.NewFor("total", "const int* u, half h, sum int& s", "if (ix) s += N*u[i];", []ir.Setting{
		{Kind: ir.DefineSetting, Name: "N", Value: "2"}, {Kind: ir.PreludeSetting, Value: "struct p { int a; };"},
	}))
	scale := &ir.Kernel{Name: "scale", Program: &ir.Program{Language: ir.OpenCL, Name: "a.cl", Headers: map[string]string{"b.h": "c"}}}
	points := ir.Shape{Extent: ir.Points, Size: ir.Dim{X: 4, Y: 2, Z: 1}}
	ops := []ir.Op{
		each(add, seven, x, y),
		fill(pairs, ir.Value{Kind: ir.StructValue, Type: pair, Data: "abcdefgh"}),
		{Kind: ir.CopyOp, Group: "g", Args: []ir.Value{x, ints(1, 2, 8)}, Uses: []ir.Value{cell}},
		{Kind: ir.ForOp, For: total, Shape: points, Args: []ir.Value{x, seven, cell}},
		{
			Kind: ir.LaunchOp, Kernel: scale, Shape: ir.Shape{Extent: ir.Blocks, Size: points.Size, Threads: points.Size, SharedBytes: 8},
			Args: []ir.Value{x, seven, {Kind: ir.LocalValue, Range: ir.Range{Len: 16}}},
		},
	}
	for _, op := range ops {
		next().do(op)
		next().launch(nil, op)
	}

	a, v, temp, flag := ir.Value{Slot: 1}, ir.Value{Slot: 2}, ir.Value{Slot: 3}, ir.Value{Slot: 4}
	body := []ir.Op{each(add, a, v, temp), each(add, cell, temp, y), fill(flag, a)}
	for _, steps := range [][]ir.Op{
		body,
		{{Kind: ir.RepeatOp, Shape: ir.Shape{Slot: 1}, Body: body}},
		{{Kind: ir.WhileOp, Shape: ir.Shape{Slot: 1}, Args: []ir.Value{flag}, Body: slices.Concat(body, ops[3:4])}},
		{{Kind: ir.IfOp, Args: []ir.Value{cell}, Body: body, Else: []ir.Op{{Kind: ir.RepeatOp, Shape: points, Body: ops}}}},
	} {
		c, g := next(), &ir.Graph{Name: "graph", Ops: steps, Passes: ir.AllPasses}
		for i := range int64(2) {
			b := &ir.Bindings{
				Values: []ir.Value{seven, ints(1, i, 8), ints(ir.TempBuffer(0), 0, 8), ints(ir.TempBuffer(1), 0, 1)},
				Shapes: []ir.Shape{{Extent: ir.Points, Size: ir.Dim{X: 9 + i, Y: 1, Z: 1}}},
			}
			c.submit(1, executor.Work{Graph: g, Bindings: b, Timing: executor.Timing(2 * i)})
			c.call(&wire.Call{Kind: &wire.Call_Explain{Explain: must(c.Launch(g, b))}})
		}
		ok(c.Release(g))
	}

	c := next()
	c.submit(1, executor.Work{Transfer: &executor.Transfer{Device: cell.Range, Host: []byte("data")}, Timing: executor.TimeWhole})
	c.add(&wire.Command{Kind: &wire.Command_After{After: &wire.After{Queue: 2, Other: 1}}})
	c.submit(2, executor.Work{Transfer: &executor.Transfer{Device: cell.Range, Download: true}}).add(free(3), mark(2))
	c = next()
	for _, call := range []*wire.Call{
		{Kind: &wire.Call_OpenQueue{OpenQueue: 3}}, {Kind: &wire.Call_CloseQueue{CloseQueue: 2}},
		{Kind: &wire.Call_Alloc{Alloc: 100}}, {Kind: &wire.Call_Stats{Stats: &wire.Empty{}}},
		{Kind: &wire.Call_Write{Write: wire.NewUpload(cell.Range, []byte("data"))}}, {Kind: &wire.Call_Read{Read: wire.NewRange(x.Range)}},
		{Kind: &wire.Call_LoadKernel{LoadKernel: must(c.Kernel(scale))}}, {Kind: &wire.Call_BuildProgram{}},
		{Kind: &wire.Call_BuildForKernels{BuildForKernels: &wire.Indices{Indices: []uint64{must(c.ForKernel(add))}}}},
		{Kind: &wire.Call_Prepare{Prepare: must(c.Submit(0, &executor.Work{Op: &ops[0]}))}},
		{Kind: &wire.Call_Grant{Grant: wire.NewRange(x.Range)}},
	} {
		c.call(call)
	}
	c.add(&wire.Command{Kind: &wire.Command_Forget{Forget: &wire.Empty{}}})
	for _, c := range all {
		c.add(mark(1))
	}
	return all
}

func TestSeedsSucceed(t *testing.T) {
	for i, c := range seeds() {
		if err := c.play(paperSession(new(paper))); err != nil || slices.ContainsFunc(c.results, func(err error) bool { return err != nil }) {
			t.Errorf("seed %d ended with %v, and has the results %v", i, err, c.results)
		}
	}
}

// FuzzCommands takes any bytes through decoding, planning, code generation and
// launching. It fails on a panic, a hang, or a driver call outside allocated memory.
func FuzzCommands(f *testing.F) {
	for _, c := range seeds() {
		f.Add([]byte(c.Batch))
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		p, c := new(paper), &script{Encoder: wire.Encoder{Batch: batch}}
		if c.play(paperSession(p)) == nil && len(p.blocks) > 0 {
			t.Errorf("%d blocks of memory outlive the session", len(p.blocks))
		}
	})
}
