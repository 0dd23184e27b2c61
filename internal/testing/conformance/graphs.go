package conformance

import (
	"slices"

	kf "github.com/kernflow/kernflow"
)

var graphs = topic{
	name: "graphs",
	shared: []check{
		shiftedViewsOfOneBuffer, scalarThatTheStepBeforeWrites, scalarThatTheStepAfterWrites, nestedGraphs, longChain,
		tempIsZeroAtEachDo, tempLivesAcrossCuts, tempsWithDisjointLivesShareMemory,
	},
	alone: []check{bufferClosedUnderAGraph, closedGraph, tempIsPrivateToOneDo},
}

func shiftedViewsOfOneBuffer(r *rig) {
	const n = 5000
	r.everyWay(func(as way) {
		x, y := from(r, ramp(n+1, 0)), zeros[int32](r, n)
		low, high := x.Slice(0, n), x.Slice(1, n+1)
		r.do(as(bump.Each(10, low), add.Each(0, high, y), bump.Each(100, low)))
		holds(r, y, append(ramp(n-1, 11), n)...)
		holds(r, x, append(ramp(n, 110), n)...)
	})
}

func scalarThatTheStepBeforeWrites(r *rig) {
	const n = 5000
	r.everyWay(func(as way) {
		x, y := from(r, ramp(n, 0)), zeros[int32](r, n)
		r.do(as(bump.Each(1, x), bump.Each(x.Slice(n-1, n), y)))
		holds(r, y, times[int32](n, n)...)
	})
}

func scalarThatTheStepAfterWrites(r *rig) {
	const n = 200_000
	r.everyWay(func(as way) {
		a, y := r.ints(1), zeros[int32](r, n)
		op := as(bump.Each(1, a), bump.Each(a, y), bump.Each(10, a))
		r.do(op)
		r.do(op)
		holds(r, y, times[int32](n, 2+13)...)
		holds(r, a, 23)
	})
}

func nestedGraphs(r *rig) {
	r.everyWay(func(as way) {
		a, x := kf.NewVar("a", 1), r.ints(0, 0)
		inner := r.graph("inner", bump.Each(a, x))
		op := as(inner, r.graph("middle", inner.With(a.Is(100)), kf.Group("group", inner.Serial())))
		r.dev.Do(op)
		a.Set(2)
		r.dev.Do(op, inner)
		holds(r, x, 102+104+2, 102+104+2)
	})
}

// There are more steps, and more arguments, than one kernel can take.
func longChain(r *rig) {
	const steps = 600
	links := series(steps+1, func(int) *kf.Buffer[int32] { return zeros[int32](r, 3) })
	r.do(r.graph("chain", series(steps, func(i int) kf.Op { return add.Each(i, links[i], links[i+1]) })...))
	for _, i := range []int{1, 77, steps} {
		holds(r, links[i], times(3, int32(i*(i-1)/2))...)
	}
}

func tempIsZeroAtEachDo(r *rig) {
	const n = 1000
	r.everyWay(func(as way) {
		elements, table, cell := kf.Temp[int32](n), kf.Temp[int32](n), kf.Temp[int32](1)
		x, y := zeros[int32](r, n), zeros[int32](r, n)
		op := as(bump.Each(5, cell), bump.Each(cell, elements), kf.Copy(x, elements), bump.Each(2, table),
			gather.Each(table, n, y))
		for range 3 {
			r.do(op)
			holds(r, x, times[int32](n, 5)...)
			holds(r, y, times[int32](n, 3)...)
		}
	})
}

func tempLivesAcrossCuts(r *rig) {
	r.everyWay(func(as way) {
		scratch, out := kf.Temp[int32](2), make([]int32, 2)
		r.do(as(kf.Upload(scratch, []int32{1, 2}), bump.Each(1, scratch), kf.Host("cut", nothing, out)),
			as(kf.Repeat(3, bump.Each(10, scratch)), kf.Download(out, scratch)))
		equal(out, []int32{32, 33})
	})
}

func tempIsPrivateToOneDo(r *rig) {
	r.everyWay(func(as way) {
		scratch, a, out := kf.Temp[int32](2), kf.NewVar("a", 1), kf.NewBufferVar[int32]("out", nil)
		op := as(bump.Each(a, scratch), kf.Host("cut", nothing, scratch), kf.Copy(out, scratch))
		first, second := r.ints(0, 0), r.ints(0, 0)
		release := r.hold(first)
		defer release()
		out.Set(first)
		r.stream().Do(op)
		a.Set(2)
		out.Set(second)
		r.wait(r.stream().Do(op))
		release()
		holds(r, first, 1, 1)
		holds(r, second, 2, 2)
	})
}

func tempsWithDisjointLivesShareMemory(r *rig) {
	x := r.ints(1, 2)
	through := func(n int) *kf.Graph {
		return r.graph("temps", slices.Concat(series(3, func(int) []kf.Op {
			scratch := kf.Temp[int32](n)
			return []kf.Op{gather.Each(x, 2, scratch), gather.Each(scratch, n, x)}
		})...)...)
	}
	r.do(through(1000))
	holds(r, x, 7, 8)

	const gibibyte = 1 << 30
	scratch := must(through(gibibyte/4).Explain(r.ctx, r.dev)).ScratchBytes
	expect(scratch <= gibibyte+1<<20, "three temporaries of 1 GiB take %d bytes", scratch)
}

func bufferClosedUnderAGraph(r *rig) {
	const n = 64
	x, y := from(r, times[int32](n, 7)), zeros[int32](r, n)
	g := r.graph("reader", dawdle.Each(spins, x, y))
	r.do(g)
	r.do(kf.Fill(y, 0))
	running := r.dev.Do(g)
	ok(x.Close())
	successor := from(r, times[int32](n, -1))
	r.wait(running)
	holds(r, y, times[int32](n, 7)...)
	is(r.refused(g), kf.ErrClosed)
	holds(r, successor, times[int32](n, -1)...)
}

func closedGraph(r *rig) {
	x := r.ints(0)
	g := r.graph("closing", bump.Each(1, x))
	r.do(g)
	release := r.hold(x)
	waiting := r.dev.Do(g)
	ok(g.Close())
	release()
	r.wait(waiting)
	holds(r, x, 2)
	is(r.refused(g), kf.ErrClosed)
	r.works()
}
