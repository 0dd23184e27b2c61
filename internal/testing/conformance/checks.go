package conformance

import (
	"path"

	kf "github.com/kernflow/kernflow"
)

var runtimeChecks = topic{
	name: "checks",
	alone: []check{
		checksPassCorrectWork, indexOutOfRangeIsReported, writePastABufferIsReported,
		writeToReadOnlyIsReported,
	},
}

// checked replaces the rig's device by one that was opened WithChecks.
func (r *rig) checked() { r.dev = r.open(Settings{Checks: true, Passes: kf.AllPasses}) }

var poke = kf.For("poke", "int64_t at, int* target", "target[at] = 1;")

func checksPassCorrectWork(r *rig) {
	r.checked()
	r.everyWay(func(as way) {
		x, y, s, left := from(r, ramp(5, 0)), kf.Temp[int32](4), r.ints(0), r.ints(3)
		r.do(as(poke.Over(kf.D1(1), 3, x.Slice(1, 5)), gather.Each(x.Slice(1, 5), 4, y), countdown(left, y, 9),
			total.Each(y, s)))
		holds(r, s, 2+3+4+2+4*3)
	})
}

func indexOutOfRangeIsReported(r *rig) {
	r.checked()
	reported := func(err error, want kf.BoundsError) {
		got := *errorAs[*kf.BoundsError](err)
		got.Kernel = path.Base(got.Kernel)
		same("the report", got, want)
	}
	r.everyWay(func(as way) {
		for _, index := range []int64{-1, 4, 1 << 40} {
			whole := zeros[int32](r, 6)
			reported(r.refused(as(poke.Over(kf.D1(1), index, whole.Slice(1, 5)))),
				kf.BoundsError{Kernel: "poke", Param: "target", Index: index, Len: 4})
			holds(r, whole.Slice(0, 1), 0)
			holds(r, whole.Slice(5, 6), 0)
		}
		y := zeros[int32](r, 4)
		want := kf.BoundsError{Kernel: "gather", Param: "table", Index: 3, Len: 3}
		reported(r.refused(as(bump.Each(1, y), gather.Each(r.ints(1, 2, 3), 4, y))), want)
		reported(errorOf(y.Read(r.ctx)), want)
		r.works()
	})
}

func writePastABufferIsReported(r *rig) {
	saxpy := r.program("plain").Kernel("saxpy")
	r.checked()
	r.everyWay(func(as way) {
		x := from(r, floats(11, 1e30))
		mentions(r.refused(as(saxpy.Over(kf.D1(11), 1, x, zeros[float32](r, 10), 11))), "saxpy", "y")
		y := zeros[float32](r, 11)
		r.do(as(saxpy.Over(kf.D1(11), 1, x, y, 11)))
		holds(r, y, floats(11, 1e30)...)
	})
}

func writeToReadOnlyIsReported(r *rig) {
	r.checked()
	r.everyWay(func(as way) {
		mentions(r.refused(as(poke.Over(kf.D1(1), 0, kf.ReadOnly(r.ints(0))))), "poke", "target")
		if r.backend() != "cpu" {
			saxpy := r.program("plain").Kernel("saxpy")
			launch := saxpy.Over(kf.D1(2), 1, from(r, floats(2, 1)), kf.ReadOnly(zeros[float32](r, 2)), 2)
			mentions(r.refused(as(launch)), "saxpy", "y")
		}
	})
}
