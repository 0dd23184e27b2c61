package conformance

import (
	"context"
	"runtime"
	"sync/atomic"

	kf "github.com/kernflow/kernflow"
)

var variables = topic{
	name: "variables",
	shared: []check{
		eachLaunchKeepsItsValue, rebindingChangesTheEdges, lengthFollowsTheBuffer, dynamicUpdatesEveryOp,
		onlyDirtyClosuresRunAgain, dynamicChangesShape, withLastsOneLaunch, goroutinesShareAGraph, oneDoSeesOneValue,
	},
	alone: []check{setNeverWaits, busyCoversEveryGraph, rebindingToAnOverlapIsRefused},
}

func eachLaunchKeepsItsValue(r *rig) {
	r.everyWay(func(as way) {
		a, x, y := kf.NewVar("a", int32(0)), r.ints(0, 0), r.ints(0, 0, 0)
		op := as(bump.Each(a, x), gather.Each(x, 2, y), bump.Each(a, y))
		for value := range int32(101) {
			a.Set(value)
			r.dev.Do(op)
		}
		a.Set(-1)
		same("the variable", a.Get(nil), -1)
		holds(r, x, 5050, 5050)
		holds(r, y, 5151, 5151, 5151)
	})
}

func setNeverWaits(r *rig) {
	r.everyWay(func(as way) {
		first, second := r.ints(0), r.ints(0)
		a, v := kf.NewVar("a", int32(1)), kf.NewBufferVar("v", first)
		op := as(bump.Each(a, v))
		release := r.hold(first)
		defer release()
		r.dev.Do(op)
		a.Set(2)
		v.Set(second)
		r.dev.Do(op)
		a.Set(3)
		release()
		holds(r, first, 1)
		holds(r, second, 2)
	})
}

func rebindingChangesTheEdges(r *rig) {
	const n = 64
	r.everyWay(func(as way) {
		x, memory, out := from(r, times[int32](n, 7)), zeros[int32](r, 2*n), zeros[int32](r, n)
		source := kf.NewBufferVar[int32]("source", nil)
		op := as(dawdle.Each(spins, x, memory.Slice(0, n)), add.Each(1, source, out))
		for _, offset := range []int{n, n / 2, n, 0, n - 1, n} {
			source.Set(memory.Slice(offset, offset+n))
			r.do(kf.Fill(memory, 0))
			r.do(op)
			holds(r, out, append(times[int32](n-offset, 8), times[int32](offset, 1)...)...)
		}
	})
}

func rebindingToAnOverlapIsRefused(r *rig) {
	r.everyWay(func(as way) {
		memory := from(r, ramp(8, 0))
		source := kf.NewBufferVar("source", memory.Slice(4, 8))
		op := as(add.Each(10, source, memory.Slice(0, 4)))
		r.do(op)
		source.Set(memory.Slice(0, 4))
		r.do(op)
		holds(r, memory, 24, 25, 26, 27, 4, 5, 6, 7)
		source.Set(memory.Slice(1, 5))
		blames(r.refused(op), "add", "")
	})
}

func lengthFollowsTheBuffer(r *rig) {
	const most = 70_000
	r.everyWay(func(as way) {
		x, y, s := zeros[int32](r, most), zeros[int32](r, most), r.ints(0)
		xs, ys := kf.NewBufferVar[int32]("xs", nil), kf.NewBufferVar[int32]("ys", nil)
		op := as(kf.Fill(xs, 1), bump.Each(1, xs), kf.Copy(ys, xs), total.Each(ys, s))
		for _, n := range []int{0, 10, most, 0, 1, 3000} {
			xs.Set(x.Slice(0, n))
			ys.Set(y.Slice(0, n))
			r.do(kf.Fill(y, -1))
			r.do(op)
			holds(r, s, int32(2*n))
			holds(r, y, append(times[int32](n, 2), times[int32](most-n, -1)...)...)
		}
	})
}

func dynamicUpdatesEveryOp(r *rig) {
	r.everyWay(func(as way) {
		a, n := kf.NewVar("a", 1), kf.NewVar("n", 2)
		x, y := zeros[int32](r, 4), zeros[int32](r, 5)
		op := as(kf.Dynamic("both", func(s *kf.Scope) kf.Op {
			return kf.Group("pair", bump.Each(a.Get(s), x.Slice(0, n.Get(s))),
				bump.Each(10*a.Get(s), y.Slice(n.Get(s), 5)))
		}))
		r.dev.Do(op)
		a.Set(2)
		r.dev.Do(op)
		n.Set(3)
		r.dev.Do(op)
		holds(r, x, 5, 5, 2, 0)
		holds(r, y, 0, 0, 30, 50, 50)
	})
}

func onlyDirtyClosuresRunAgain(r *rig) {
	a, b, passed, x := kf.NewVar("a", 1), kf.NewVar("b", 10), kf.NewVar("passed", 100), r.ints(0)
	var calls [3]int
	g := r.graph("closures",
		kf.Dynamic("reads a", func(s *kf.Scope) kf.Op { calls[0]++; return bump.Each(a.Get(s), x) }),
		kf.Dynamic("reads b", func(s *kf.Scope) kf.Op { calls[1]++; return bump.Each(b.Get(s), x) }),
		kf.Dynamic("reads nothing", func(*kf.Scope) kf.Op { calls[2]++; return bump.Each(passed, x) }))
	r.dev.Do(g)
	same("the calls inside the first Do", calls, [3]int{1, 1, 1})
	r.dev.Do(g)
	b.Set(20)
	passed.Set(200)
	r.dev.Do(g)
	r.dev.Do(g)
	same("the calls", calls, [3]int{1, 2, 1})
	holds(r, x, 2*111+2*221)
}

func dynamicChangesShape(r *rig) {
	r.everyWay(func(as way) {
		steps, x := kf.NewVar("steps", 0), r.ints(0, 0)
		op := as(kf.Dynamic("outer", func(*kf.Scope) kf.Op {
			return kf.Dynamic("inner", func(s *kf.Scope) kf.Op {
				return kf.Group("steps", times(steps.Get(s), bump.Each(1, x))...)
			})
		}))
		for _, n := range []int{0, 2, 1, 2, 0} {
			steps.Set(n)
			r.dev.Do(op)
		}
		holds(r, x, 5, 5)
	})
}

func withLastsOneLaunch(r *rig) {
	x, y := r.ints(0), r.ints(0)
	a, v := kf.NewVar("a", int32(1)), kf.NewBufferVar("v", x)
	g := r.graph("with", bump.Each(a, v),
		kf.Dynamic("tens", func(s *kf.Scope) kf.Op { return bump.Each(10*a.Get(s), v.Get(s)) }))
	r.dev.Do(g.With(a.Is(2), v.Is(y)))
	r.dev.Do(g)
	r.dev.Do(g.With(a.Is(3)), g, g.With(v.Is(y)))
	same("the variable", a.Get(nil), 1)
	holds(r, x, 11+33+11)
	holds(r, y, 22+11)
}

func goroutinesShareAGraph(r *rig) {
	const n, launches = 500, 20
	a, v, scratch := kf.NewVar("a", int32(0)), kf.NewBufferVar[int32]("v", nil), kf.Temp[int32](n)
	g := r.graph("shared", add.Each(a, v, scratch), gather.Each(scratch, n, v))
	r.together(8, func(id int) {
		x, do := from(r, ramp(n, 0)), r.dev.Do
		if id%2 == 0 {
			do = r.stream().Do
		}
		for range launches {
			do(g.With(a.Is(int32(id)), v.Is(x)))
		}
		holds(r, x, ramp(n, int32(launches*(id+1)))...)
	})
}

func oneDoSeesOneValue(r *rig) {
	r.everyWay(func(as way) {
		a, x, y := kf.NewVar("a", int32(0)), r.ints(0), r.ints(0, 0)
		op := as(bump.Each(a, x), kf.Host("cut", nothing, x), bump.Each(a, y))
		var stop atomic.Bool
		r.together(2, func(id int) {
			defer stop.Store(true)
			for i := int32(0); id == 0 && !stop.Load(); i++ {
				a.Set(i % 1000)
				runtime.Gosched()
			}
			for i := 0; id == 1 && i < 300; i++ {
				r.dev.Do(op)
			}
		})
		holds(r, y, times(2, read(r, x)[0])...)
	})
}

func busyCoversEveryGraph(r *rig) {
	x, y := r.ints(0), r.ints(0)
	a, v, idle := kf.NewVar("a", 1), kf.NewBufferVar("v", x), kf.NewVar("idle", 1)
	expect(!a.Busy() && !v.Busy(), "a variable is busy before any launch")
	ok(a.Wait(r.ctx))

	release := r.hold(x)
	held := r.stream().Do(r.graph("held", bump.Each(a, v)))
	r.do(r.graph("free", bump.Each(a, y), bump.Each(idle, y)))
	expect(a.Busy() && v.Busy(), "a variable of an unfinished launch is not busy")
	expect(!idle.Busy(), "a variable of a finished launch is busy")
	ctx, cancel := context.WithTimeout(r.ctx, headStart)
	defer cancel()
	is(a.Wait(ctx), context.DeadlineExceeded)

	release()
	ok(a.Wait(r.ctx))
	expect(held.Ready() && !a.Busy() && !v.Busy(), "Wait returned before the launch had ended")

	r.dev.Do(bump.Each(a, y))
	r.eventually("the variable is idle with nobody waiting", func() bool { return !a.Busy() })
}
