package main

import (
	"sync"

	kf "github.com/kernflow/kernflow"
)

var (
	stencil = kf.For("stencil", "const double* p, double& q", `
		q = 4*p[i] - (ix > 0 ? p[i-1] : 0) - (ix < nx-1 ? p[i+1] : 0)
		           - (iy > 0 ? p[i-nx] : 0) - (iy < ny-1 ? p[i+nx] : 0);`)
	dot      = kf.For("dot", "const double& a, const double& b, sum double& total", "total += a*b;")
	advance  = kf.For("advance", "double rr, double pq, const double& p, double& x", "x += (rr/pq)*p;")
	reduce   = kf.For("reduce", "double rr, double pq, const double& q, double& r", "r -= (rr/pq)*q;")
	turn     = kf.For("turn", "double rrNew, double rr, const double& r, double& p", "p = r + (rrNew/rr)*p;")
	endRound = kf.For("endRound", "double rrNew, double& rr, int& going", "rr = rrNew; going = rrNew > 1e-60;")
)

// solver is conjugate gradient on a 2-D Poisson problem, from its start. Its
// tolerance is out of reach, so it is tested in every round and runs them all.
func solver(width, rounds int) workload {
	n := width * width
	want := sync.OnceValue(func() []float64 { return solveInGo(width, rounds) })
	return workload{units: rounds, reps: 7, want: want, tolerance: 1e-7, build: func(rig *rig) trial {
		source := noises[float64](1, n, 1)
		array := func(n int) *kf.Buffer[float64] { return alloc[float64](rig, n) }
		b, x, r, p, q := input(rig, source), array(n), array(n), array(n), array(n)
		rr, pq, rrNew, going := array(1), array(1), array(1), alloc[int32](rig, 1)
		return trial{output: output(rig, x), run: rig.replay("solver",
			kf.Fill(x, 0), kf.Copy(r, b), kf.Copy(p, b), kf.Fill(rr, dotInGo(source, source)), kf.Fill(going, 1),
			kf.While(going, rounds,
				stencil.Over(kf.D2(width, width), p, q),
				dot.Each(p, q, pq),
				advance.Each(rr, pq, p, x),
				reduce.Each(rr, pq, q, r),
				dot.Each(r, r, rrNew),
				turn.Each(rrNew, rr, r, p),
				endRound.Each(rrNew, rr, going),
			),
		)}
	}}
}

func dotInGo(a, b []float64) (total float64) {
	for i := range a {
		total += a[i] * b[i]
	}
	return total
}

func solveInGo(width, rounds int) []float64 {
	n := width * width
	x, q, r, p := make([]float64, n), make([]float64, n), noises[float64](1, n, 1), noises[float64](1, n, 1)
	rr := dotInGo(r, r)
	for range rounds {
		alpha := rr / inParallel(width, func(lo, hi int) float64 { return stencilInGo(q, p, width, lo, hi) })
		rrNew := inParallel(n, func(lo, hi int) (squares float64) {
			for i := lo; i < hi; i++ {
				r[i] -= alpha * q[i]
				squares += r[i] * r[i]
			}
			return squares
		})
		beta := rrNew / rr
		inParallel(n, func(lo, hi int) float64 {
			for i := lo; i < hi; i++ {
				x[i] += alpha * p[i]
				p[i] = r[i] + beta*p[i]
			}
			return 0
		})
		rr = rrNew
	}
	return x
}

// stencilInGo sets rows lo to hi-1 of q, and returns their product with p.
func stencilInGo(q, p []float64, width, lo, hi int) (pq float64) {
	edge := make([]float64, width)
	rowAt := func(y int) []float64 {
		if y < 0 || y == width {
			return edge
		}
		return p[y*width:][:width]
	}
	for y := lo; y < hi; y++ {
		above, row, below, out := rowAt(y-1), rowAt(y), rowAt(y+1), q[y*width:][:width]
		for x, centre := range row {
			v := 4*centre - above[x] - below[x]
			if x > 0 {
				v -= row[x-1]
			}
			if x < width-1 {
				v -= row[x+1]
			}
			out[x] = v
			pq += centre * v
		}
	}
	return pq
}
