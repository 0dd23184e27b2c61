package conformance

import (
	"math"
	"math/rand/v2"
	"slices"

	kf "github.com/kernflow/kernflow"
)

var reductions = topic{
	name: "reductions",
	shared: []check{
		reductionsOfEveryLength, emptyReductionsGiveTheIdentity, longSumIsAccurate, sumsHaveTheSameBitsEveryWay,
		reductionFeedsTheNextStep,
	},
}

var (
	summary = kf.For("summary",
		"const int& x, sum int64_t& s, min int& lo, max int& hi, "+
			"sum double& ds, min float& flo, max double& dhi, min uint32_t& ulo",
		`s += (int64_t)x * 65536; lo = min(lo, x); hi = max(hi, x); ds += 0.5 * x;
		flo = min(flo, (float)x); dhi = max(dhi, (double)x); ulo = min(ulo, (uint32_t)x);`)
	floatSum = kf.For("floatSum", "const float& x, sum float& s", "s += x;")
)

type summarised struct {
	sum           int64
	lo, hi        int32
	halves        float64
	floatLo       float32
	doubleHi      float64
	unsignedLeast uint32
}

// summarise starts from results that are not the identity, as they must be replaced.
func summarise(r *rig, xs []int32) summarised {
	s, lo, hi := from(r, []int64{9}), r.ints(math.MinInt32), r.ints(math.MaxInt32)
	ds, flo, dhi, ulo := from(r, []float64{9}), from(r, []float32{-1e30}), from(r, []float64{1e30}), zeros[uint32](r, 1)
	r.do(summary.Each(from(r, xs), s, lo, hi, ds, flo, dhi, ulo))
	return summarised{
		read(r, s)[0], read(r, lo)[0], read(r, hi)[0], read(r, ds)[0], read(r, flo)[0], read(r, dhi)[0],
		read(r, ulo)[0],
	}
}

func reductionsOfEveryLength(r *rig) {
	random := rand.New(rand.NewPCG(1, 1))
	for j, n := range []int{1, 2, 3, 31, 33, 255, 256, 257, 1025, 4099, 65_537, 1<<21 + 1} {
		// Numbers of one sign show a minimum or maximum that starts from zero.
		sign := int32(1 - j%2*2)
		xs := series(n, func(int) int32 { return sign * (1 + random.Int32N(1<<20)) })
		want := summarised{lo: slices.Min(xs), hi: slices.Max(xs)}
		want.floatLo, want.doubleHi, want.unsignedLeast = float32(want.lo), float64(want.hi), uint32(want.lo)
		for _, x := range xs {
			want.sum += int64(x) << 16
			want.halves += 0.5 * float64(x)
		}
		same("the summary", summarise(r, xs), want)
	}
}

func emptyReductionsGiveTheIdentity(r *rig) {
	same("the summary", summarise(r, nil),
		summarised{0, math.MaxInt32, math.MinInt32, 0, float32(math.Inf(1)), math.Inf(-1), math.MaxUint32})
	r.everyWay(func(as way) {
		s, y := r.ints(9), r.ints(1, 2)
		r.do(as(total.Each(r.ints(), s), bump.Each(s, y)))
		holds(r, s, 0)
		holds(r, y, 1, 2)
	})
}

func longSumIsAccurate(r *rig) {
	const n = 16 << 20
	x, s := zeros[float32](r, n), zeros[float32](r, 1)
	r.do(kf.Fill(x, 0.1), floatSum.Each(x, s))
	near("the sum of equal values", float64(read(r, s)[0]), n*float64(float32(0.1)), 1e-6)

	random, want := rand.New(rand.NewPCG(2, 2)), 0.0
	xs := series(n, func(int) float32 { return random.Float32() })
	for _, v := range xs {
		want += float64(v)
	}
	r.do(kf.Upload(x, xs), floatSum.Each(x, s))
	near("the sum of random values", float64(read(r, s)[0]), want, 1e-6)
}

// The tree depends only on n: not on the run, the alignment, or what it is fused with.
func sumsHaveTheSameBitsEveryWay(r *rig) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, n := range []int{100, 5000, 300_001} {
		xs := series(n, func(int) float32 { return float32(random.NormFloat64() * math.Exp(4*random.NormFloat64())) })
		x, s := from(r, xs), zeros[float32](r, 1)
		r.do(floatSum.Each(x, s))
		want := read(r, s)
		r.everyWay(func(as way) {
			for offset := range 3 {
				y, s := zeros[float32](r, n+offset).Slice(offset, n+offset), zeros[float32](r, 1)
				r.do(as(kf.Copy(y, x), bump.Each(1, zeros[int32](r, n)), floatSum.Each(y, s)))
				holds(r, s, want...)
			}
		})
	}
}

func reductionFeedsTheNextStep(r *rig) {
	for _, n := range []int{3, 20_000} {
		r.everyWay(func(as way) {
			x, s, out := from(r, times[int32](n, 1)), r.ints(-5), r.ints(0)
			r.do(as(total.Each(x, s), bump.Each(1, s), bump.Each(s, x), total.Each(x, s), add.Each(1, s, out)))
			holds(r, x, times(n, int32(n+2))...)
			holds(r, s, int32(n*(n+2)))
			holds(r, out, int32(n*(n+2)+1))
		})
	}
}
