package session

import (
	"slices"
	"testing"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// seeds holds every kind of command, op and value.
func seeds() (all []*script) {
	next := func() *script {
		all = append(all, new(script))
		return all[len(all)-1]
	}
	x, y, cell := ints(1, 0, 8), ints(2, 4, 8), ints(3, 0, 1)
	pair := op.Type{Class: op.Struct, Size: 8}
	pairs := op.Value{Kind: op.MemoryValue, Type: pair, Range: x.Range}
	total := must(codegen.NewFor("total", "const int* u, half h, sum int& s", "if (ix) s += N*u[i];", []op.Setting{
		{Kind: op.DefineSetting, Name: "N", Value: "2"}, {Kind: op.PreludeSetting, Value: "struct p { int a; };"},
	}))
	scale := &op.Kernel{Name: "scale", Program: &op.Program{Language: op.OpenCL, Name: "a.cl", Headers: map[string]string{"b.h": "c"}}}
	points := op.Domain{Extent: op.Points, Size: op.Dim{X: 4, Y: 2, Z: 1}}
	ops := []op.Op{
		each(add, seven, x, y),
		fill(pairs, op.Value{Kind: op.StructValue, Type: pair, Data: "abcdefgh"}),
		{Kind: op.CopyOp, Group: "g", Args: []op.Value{x, ints(1, 2, 8)}, Uses: []op.Value{cell}},
		{Kind: op.ForOp, For: total, Domain: points, Args: []op.Value{x, seven, cell}},
		{
			Kind: op.LaunchOp, Kernel: scale, Domain: op.Domain{Extent: op.Blocks, Size: points.Size, Threads: points.Size, SharedBytes: 8},
			Args: []op.Value{x, seven, {Kind: op.LocalValue, Range: op.Range{Len: 16}}},
		},
	}
	for _, o := range ops {
		next().do(o)
		next().launch(nil, o)
	}

	a, v, temp, flag := op.Value{Slot: 1}, op.Value{Slot: 2}, op.Value{Slot: 3}, op.Value{Slot: 4}
	body := []op.Op{each(add, a, v, temp), each(add, cell, temp, y), fill(flag, a)}
	for _, steps := range [][]op.Op{
		body,
		{{Kind: op.RepeatOp, Domain: op.Domain{Slot: 1}, Body: body}},
		{{Kind: op.WhileOp, Domain: op.Domain{Slot: 1}, Args: []op.Value{flag}, Body: slices.Concat(body, ops[3:4])}},
		{{Kind: op.IfOp, Args: []op.Value{cell}, Body: body, Else: []op.Op{{Kind: op.RepeatOp, Domain: points, Body: ops}}}},
	} {
		c, g := next(), &op.Graph{Name: "graph", Ops: steps, Passes: op.AllPasses}
		for i := range int64(2) {
			b := &op.Slots{
				Values:  []op.Value{seven, ints(1, i, 8), ints(op.TempBuffer(0), 0, 8), ints(op.TempBuffer(1), 0, 1)},
				Domains: []op.Domain{{Extent: op.Points, Size: op.Dim{X: 9 + i, Y: 1, Z: 1}}},
			}
			c.submit(1, op.Work{Graph: g, Slots: b, Timing: op.Timing(2 * i)})
			c.call(&wire.Call{Kind: &wire.Call_Explain{Explain: c.Launch(g, b)}})
		}
		ok(c.Release(g))
	}

	c := next()
	c.submit(1, op.Work{Transfer: &op.Transfer{Device: cell.Range, Host: []byte("data")}, Timing: op.TimeWhole})
	c.add(&wire.Command{Kind: &wire.Command_After{After: &wire.After{Queue: 2, Other: 1}}})
	c.submit(2, op.Work{Transfer: &op.Transfer{Device: cell.Range, Download: true}}).add(free(3), mark(2))
	c = next()
	for _, call := range []*wire.Call{
		{Kind: &wire.Call_OpenQueue{OpenQueue: 3}}, {Kind: &wire.Call_CloseQueue{CloseQueue: 2}},
		{Kind: &wire.Call_Alloc{Alloc: 100}}, {Kind: &wire.Call_Stats{Stats: &wire.Empty{}}},
		{Kind: &wire.Call_Write{Write: wire.NewUpload(cell.Range, []byte("data"))}}, {Kind: &wire.Call_Read{Read: wire.NewRange(x.Range)}},
		{Kind: &wire.Call_LoadKernel{LoadKernel: c.Kernel(scale)}}, {Kind: &wire.Call_BuildProgram{}},
		{Kind: &wire.Call_BuildForKernels{BuildForKernels: c.ForKernels([]*op.ForKernel{add})}},
		{Kind: &wire.Call_Prepare{Prepare: c.Submit(0, &op.Work{Op: &ops[0]})}},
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
