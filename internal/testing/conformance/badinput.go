package conformance

import (
	"math"
	"runtime"

	kf "github.com/kernflow/kernflow"
)

var badInput = topic{
	name: "input",
	alone: []check{
		wrongArguments, overlappingArguments, malformedOps, malformedKernels, bodyThatDoesNotCompile, closedBuffers,
		impossibleAllocations, unboundVariableIsNamed, faultingKernelFailsItsOp,
	},
}

func wrongArguments(r *rig) {
	four := func() *kf.Buffer[int32] { return zeros[int32](r, 4) }
	type blamed struct {
		op            kf.Op
		kernel, param string
	}
	r.everyWay(func(as way) {
		for name, c := range map[string]blamed{
			"too few":                    {add.Each(1, four()), "add", ""},
			"too many":                   {add.Each(1, four(), four(), 1), "add", ""},
			"a fraction for an int":      {add.Each(1.5, four(), four()), "add", "a"},
			"too large for an int":       {add.Each(1<<40, four(), four()), "add", "a"},
			"NaN for an int":             {add.Each(math.NaN(), four(), four()), "add", "a"},
			"a Var that does not fit":    {add.Each(kf.NewVar("v", 1<<40), four(), four()), "add", "a"},
			"a string":                   {add.Each("1", four(), four()), "add", "a"},
			"nil":                        {add.Each(1, nil, four()), "add", "x"},
			"a nil buffer":               {add.Each(1, (*kf.Buffer[int32])(nil), four()), "add", "x"},
			"a Go slice":                 {add.Each(1, []int32{1, 2, 3, 4}, four()), "add", "x"},
			"a number for memory":        {add.Each(1, 2, four()), "add", "x"},
			"a long buffer for a scalar": {add.Each(four(), four(), four()), "add", "a"},
			"floats for ints":            {add.Each(1, zeros[float32](r, 4), four()), "add", "x"},
			"unequal lengths":            {add.Each(1, four(), zeros[int32](r, 5)), "add", ""},
			"a size that is not theirs":  {add.Over(kf.D1(3), 1, four(), four()), "add", ""},
			"a negative size":            {add.Over(kf.D2(-2, -2), 1, four(), four()), "add", ""},
			"a long result":              {total.Each(four(), four()), "total", "s"},
			"an empty result":            {total.Each(four(), r.ints()), "total", "s"},
			"Each with no element":       {kf.For("bare", "int* v", "v[i] = 1;").Each(four()), "bare", ""},
		} {
			r.part(name, func() { blames(r.refused(as(c.op)), c.kernel, c.param) })
		}
	})
	r.works()
}

func overlappingArguments(r *rig) {
	r.everyWay(func(as way) {
		for name, op := range map[string]func(x *kf.Buffer[int32]) kf.Op{
			"shifted elements": func(x *kf.Buffer[int32]) kf.Op {
				return add.Each(1, x.Slice(0, 4), x.Slice(1, 5))
			},
			"a pointer and elements": func(x *kf.Buffer[int32]) kf.Op { return gather.Each(x, 5, x) },
			"a scalar and elements":  func(x *kf.Buffer[int32]) kf.Op { return bump.Each(x.Slice(4, 5), x) },
			"a result and elements":  func(x *kf.Buffer[int32]) kf.Op { return total.Each(x, x.Slice(0, 1)) },
		} {
			r.part(name, func() { _ = errorAs[*kf.ArgumentError](r.refused(as(op(zeros[int32](r, 5))))) })
		}
		// Arguments that are only read may overlap.
		x, y := r.ints(1, 2), r.ints(0, 0)
		r.do(as(add.Each(x.Slice(1, 2), x, y)))
		holds(r, y, 3, 4)
	})
}

func malformedOps(r *rig) {
	r.everyWay(func(as way) {
		for name, op := range map[string]kf.Op{
			"a short Upload":        kf.Upload(r.ints(1, 2), []int32{1}),
			"a long Upload":         kf.Upload(r.ints(1), []int32{1, 2}),
			"a short Download":      kf.Download(make([]int32, 1), r.ints(1, 2)),
			"a Copy of two lengths": kf.Copy(r.ints(1), r.ints(1, 2)),
			"a Fill of nothing":     kf.Fill[int32](nil, 1),
			"an empty condition":    kf.While(r.ints(), 1, bump.Each(1, r.ints(0))),
			"a negative count":      kf.Repeat(-1, bump.Each(1, r.ints(0))),
			"a Temp of -1":          kf.Fill(kf.Temp[int32](-1), 0),
			"a number in uses":      kf.Uses(bump.Each(1, r.ints(0)), 3),
		} {
			r.part(name, func() { mentions(r.refused(as(op)), "kernflow: ") })
		}
	})
	mentions(r.ints(1, 2).Write(r.ctx, []int32{1, 2, 3}), "kernflow: ")
	r.works()
}

func malformedKernels(r *rig) {
	for culprit, k := range map[string]*kf.ForKernel{
		"nx":        kf.For("k", "int& nx", "nx = 1;"),
		"twice":     kf.For("k", "int& twice, int twice", "twice = 1;"),
		"@":         kf.For("k", "int& y @", "y = 1;"),
		"CLASH":     kf.For("k", "int& y", "y = CLASH;", kf.Define("CLASH", 1), kf.Define("CLASH", 2)),
		"not valid": kf.For("k", "int& y", "y = 1;", kf.Define("not valid", 1)),
	} {
		r.part(culprit, func() { mentions(r.refused(k.Each(r.ints(0))), culprit) })
	}
	r.works()
}

func bodyThatDoesNotCompile(r *rig) {
	broken := kf.For("broken", "int& y", "y = 1;\ny += undeclared;")
	r.everyWay(func(as way) {
		y := r.ints(0, 0)
		err := r.refused(as(bump.Each(1, y), broken.Each(y)))
		mentions(err, "undeclared", "broken:2")
		expect(errorAs[*kf.CompileError](err).Log != "", "the error has no log")
		_ = errorAs[*kf.CompileError](errorOf(y.Read(r.ctx)))
	})
	_ = errorAs[*kf.CompileError](r.failed(r.dev.Build(total, broken)))
	_ = errorAs[*kf.CompileError](r.refused(kf.For("writer", "const int& x", "x = 1;").Each(r.ints(0))))

	// A kernel that was built beside the broken one is not harmed.
	s := r.ints(0)
	r.do(total.Each(r.ints(1, 2), s))
	holds(r, s, 3)
}

func closedBuffers(r *rig) {
	x := r.ints(1, 2)
	view := x.Slice(0, 1)
	ok(x.Close())
	for _, b := range []*kf.Buffer[int32]{x, view} {
		is(errorOf(b.Read(r.ctx)), kf.ErrClosed)
		is(b.Write(r.ctx, make([]int32, b.Len())), kf.ErrClosed)
		r.everyWay(func(as way) {
			is(r.refused(as(bump.Each(1, b))), kf.ErrClosed)
			is(r.refused(as(kf.Copy(zeros[int32](r, b.Len()), b))), kf.ErrClosed)
		})
	}
	r.works()
}

func impossibleAllocations(r *rig) {
	const petabyte = 1 << 50
	is(errorOf(kf.Alloc[uint8](r.dev, petabyte)), kf.ErrOutOfMemory)
	is(r.refused(bump.Each(1, kf.Temp[int32](petabyte/4)), kf.Host("after", nothing)), kf.ErrOutOfMemory)
	mentions(errorOf(kf.Alloc[int64](r.dev, 1<<61+1)), "kernflow: ")
	mentions(errorOf(kf.Alloc[int32](r.dev, -1)), "kernflow: ")
	mentions(errorOf(kf.Alloc[string](r.dev, 1)), "string")
	mentions(errorOf(kf.Alloc[struct{ P *int32 }](r.dev, 1)), "kernflow: ")
	r.works()
}

func unboundVariableIsNamed(r *rig) {
	r.everyWay(func(as way) {
		v := kf.NewBufferVar[int32]("pressure", nil)
		op := as(bump.Each(1, v))
		mentions(r.refused(op), "pressure")
		x := r.ints(1)
		v.Set(x)
		r.do(op)
		holds(r, x, 2)
	})
}

// Only the cpu back end promises to survive: on a GPU a fault loses the device.
func faultingKernelFailsItsOp(r *rig) {
	r.only("cpu")
	wild := kf.For("wild", "int64_t at, int* v", "v[at + i] = 1;")
	for _, n := range []int{1, 1 << 20} {
		r.everyWay(func(as way) {
			mentions(r.refused(as(wild.Over(kf.D1(n), 1<<58, r.ints(0)))), "wild")
			// Other processors define division by zero.
			if runtime.GOARCH == "amd64" {
				mentions(r.refused(as(gather.Each(r.ints(0), 0, zeros[int32](r, n)))), "gather")
			}
			r.works()
		})
	}
}
