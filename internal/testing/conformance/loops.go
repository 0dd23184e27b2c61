package conformance

import (
	"context"
	"fmt"

	kf "github.com/kernflow/kernflow"
)

var loops = topic{
	name: "loops",
	shared: []check{
		repeatCountsExactly, whileCountsExactly, whileStopsAtItsLimit, conditionFromAReduction, ifTakesOneBranch,
		nestedLoops, hostInsideALoop, opaqueKernelInsideALoop, loopsAreExplained,
	},
	alone: []check{failureEndsALoop},
}

func repeatCountsExactly(r *rig) {
	r.everyWay(func(as way) {
		for _, rounds := range []int{0, 1, 2, 7, 33, 1001} {
			x, y := r.ints(0, 0), r.ints(0, 0)
			r.do(as(kf.Repeat(rounds, gather.Each(x, 2, y), gather.Each(y, 2, x))))
			holds(r, x, times(2, int32(2*rounds))...)
		}
	})
}

// countdown returns a loop that adds 1 to each element of rounds until left is 0.
func countdown(left, rounds kf.Memory[int32], limit int) kf.Op {
	return kf.While(left, limit, bump.Each(-1, left), bump.Each(1, rounds))
}

// However many rounds a body holds, the steps after the last one do nothing.
func whileCountsExactly(r *rig) {
	r.everyWay(func(as way) {
		left, rounds := r.ints(0), zeros[int32](r, 300)
		op := as(countdown(left, rounds, 1000))
		for _, n := range append(ramp(19, 0), 31, 32, 33, 257) {
			r.do(kf.Fill(left, n))
			r.do(kf.Fill(rounds, 0))
			r.do(op)
			holds(r, rounds, times(300, n)...)
			holds(r, left, 0)
		}
	})
}

func whileStopsAtItsLimit(r *rig) {
	r.everyWay(func(as way) {
		for _, limit := range []int32{0, 1, 2, 5, 16, 17, 99, 100} {
			left, rounds := r.ints(-1), r.ints(0, 0)
			op := as(countdown(left, rounds, int(limit)))
			// The count starts again at each launch.
			r.do(op)
			r.do(op)
			holds(r, rounds, 2*limit, 2*limit)
			holds(r, left, -1-2*limit)
		}
	})
}

func conditionFromAReduction(r *rig) {
	const n = 3000
	r.everyWay(func(as way) {
		x, sum, rounds := from(r, times[int32](n, 13)), r.ints(1), r.ints(0)
		r.do(as(kf.While(sum, 100, bump.Each(-1, x), total.Each(x, sum), bump.Each(1, rounds))))
		holds(r, rounds, 13)
		holds(r, x, make([]int32, n)...)
	})
}

func ifTakesOneBranch(r *rig) {
	r.everyWay(func(as way) {
		cond, x := r.ints(0), r.ints(0, 0)
		op := as(
			kf.If(cond, bump.Each(1, x), nil), kf.If(cond, nil, bump.Each(10, x)), kf.If(cond, nil, nil),
			// A branch that changes the condition does not start the other one.
			kf.If(cond, kf.Group("then", kf.Fill(cond, 0), bump.Each(100, x)),
				kf.Group("else", kf.Fill(cond, 1), bump.Each(1000, x))))
		for _, c := range [][2]int32{{0, 1010}, {1, 101}, {-7, 101}, {256, 101}, {0, 1010}} {
			r.do(kf.Fill(cond, c[0]))
			r.do(kf.Fill(x, 0))
			r.do(op)
			holds(r, x, c[1], c[1])
		}
	})
}

func nestedLoops(r *rig) {
	r.everyWay(func(as way) {
		outer, inner, rounds, odd := r.ints(0), kf.Temp[int32](1), r.ints(0, 0), r.ints(0)
		r.do(as(kf.Repeat(3, kf.Fill(outer, 5), kf.While(outer, 100,
			kf.Copy(inner, outer), countdown(inner, rounds, 3),
			kf.If(inner, kf.Repeat(2, bump.Each(1, odd)), nil),
			bump.Each(-1, outer)))))
		holds(r, rounds, times[int32](2, 3*(3+3+3+2+1))...)
		holds(r, odd, 3*2*2)
	})
}

func hostInsideALoop(r *rig) {
	r.everyWay(func(as way) {
		left, now := r.ints(3), make([]int32, 1)
		var seen []int32
		note := kf.Group("note", kf.Download(now, left), kf.Host("append", func(context.Context) error {
			seen = append(seen, now[0])
			return nil
		}, now))
		r.do(as(
			kf.While(left, 10, note, bump.Each(-1, left)), kf.If(left, note, nil),
			kf.Repeat(2, bump.Each(10, left), note), kf.While(left, 1, note), kf.While(left, 0, note)))
		equal(seen, []int32{3, 2, 1, 10, 20, 20})
	})
}

func opaqueKernelInsideALoop(r *rig) {
	saxpy := r.program("plain").Kernel("saxpy")
	r.everyWay(func(as way) {
		for _, n := range []int32{0, 1, 11} {
			left, x, y := r.ints(n), from(r, floats(2, 1)), zeros[float32](r, 2)
			r.do(as(kf.While(left, 100, bump.Each(-1, left), saxpy.Over(kf.D1(2), 1, x, y, 2))))
			holds(r, y, float32(n), float32(2*n))
		}
	})
}

func loopsAreExplained(r *rig) {
	plan := must(r.graph("loop", countdown(r.ints(1), r.ints(0, 0), 1000)).Explain(r.ctx, r.dev))
	for _, launch := range plan.Launches {
		if launch.Parent >= 0 && plan.Launches[launch.Parent].Kind == "while" {
			return
		}
	}
	failf("no launch is inside a while:\n%v", plan)
}

func failureEndsALoop(r *rig) {
	r.everyWay(func(as way) {
		left, calls := r.ints(100), 0
		third := kf.Host("third", func(context.Context) error {
			calls++
			if calls == 3 {
				return fmt.Errorf("round 3: %w", errPlanted)
			}
			return nil
		}, left)
		is(r.refused(as(kf.While(left, 1000, third, bump.Each(-1, left)))), errPlanted)
		same("the number of calls", calls, 3)
		r.isSpoiled(left)
	})
}
