package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	kf "github.com/kernflow/kernflow"
)

// tolerance is the residual, relative to the source, at which the solver stops.
const tolerance = 1e-8

// Each step is written as in a textbook. The graph fuses them.
var (
	laplacian = kf.For("laplacian", "const double* p, double& q", `
		q = 4*p[i] - (ix > 0 ? p[i-1] : 0) - (ix < nx-1 ? p[i+1] : 0)
		           - (iy > 0 ? p[i-nx] : 0) - (iy < ny-1 ? p[i+nx] : 0);`)
	dot     = kf.For("dot", "const double& x, const double& y, sum double& s", "s += x*y;")
	advance = kf.For("advance", "double rr, double pq, const double& p, double& x", "x += rr/pq * p;")
	correct = kf.For("correct", "double rr, double pq, const double& q, double& r", "r -= rr/pq * q;")
	turn    = kf.For("turn", "double next, double rr, const double& r, double& p", "p = r + next/rr * p;")
	check   = kf.For("check", "double goal, double next, double& rr, int& count, int& more",
		"rr = next; count += 1; more = rr > goal;")
)

type solution struct {
	grid
	iterations int
	// elapsed leaves out compiling and transfers.
	elapsed time.Duration
}

// solve finds the x whose negative Laplacian is b, with x = 0 outside the grid.
func solve(ctx context.Context, dev *kf.Device, b grid) (solution, error) {
	n, bb := len(b.values), squaredNorm(b.values)
	if bb == 0 {
		return solution{grid: b}, nil
	}
	x, errX := kf.Alloc[float64](dev, n)
	r, errR := kf.FromSlice(dev, b.values)
	state, errState := kf.FromSlice(dev, []int32{0, 1})
	if err := errors.Join(errX, errR, errState); err != nil {
		return solution{}, err
	}
	defer x.Close()
	defer r.Close()
	defer state.Close()

	count, more := state.Slice(0, 1), state.Slice(1, 2)
	p, q := kf.Temp[float64](n), kf.Temp[float64](n)
	rr, pq, next := kf.Temp[float64](1), kf.Temp[float64](1), kf.Temp[float64](1)
	limit := 20 * (b.width + b.height)
	cg := kf.NewGraph("cg",
		kf.Copy(p, r),
		kf.Fill(rr, bb),
		kf.While(more, limit,
			laplacian.Over(kf.D2(b.width, b.height), p, q),
			dot.Each(p, q, pq),
			advance.Each(rr, pq, p, x),
			correct.Each(rr, pq, q, r),
			dot.Each(r, r, next),
			turn.Each(next, rr, r, p),
			check.Each(tolerance*tolerance*bb, next, rr, count, more),
		),
	)
	defer cg.Close()
	if err := dev.Build(cg).Wait(ctx); err != nil {
		return solution{}, err
	}

	start := time.Now()
	dev.Do(cg)
	final, err := state.Read(ctx)
	if err != nil {
		return solution{}, err
	}
	s := solution{grid: b, iterations: int(final[0]), elapsed: time.Since(start).Round(time.Microsecond)}
	if final[1] != 0 {
		return solution{}, fmt.Errorf("no convergence in %d iterations", limit)
	}
	s.values, err = x.Read(ctx)
	return s, err
}
