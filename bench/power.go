package main

import (
	"math"
	"sync"

	kf "github.com/kernflow/kernflow"
)

const powerRounds = 20

var (
	multiply = kf.For("multiply", "const int* starts, const int* columns, const float* values, const float* x, float& y", `
		float total = 0;
		for (int k = starts[i]; k < starts[i+1]; k++) total += values[k] * x[columns[k]];
		y = total;`)
	squares   = kf.For("squares", "const float& y, sum float& total", "total += y*y;")
	normalise = kf.For("normalise", "float total, const float& y, float& x", "x = y / sqrt(total);")
)

// csr is a square sparse matrix, by compressed rows.
type csr struct {
	starts, columns []int32
	values          []float32
}

// banded has 4 to 11 entries in each row, near the diagonal.
func banded(n int) csr {
	const band = 2048
	m := csr{starts: make([]int32, n+1)}
	for i := range n {
		for range 4 + int(8*noise(1, i)) {
			m.columns = append(m.columns, int32((i+int(band*noise(2, len(m.columns))))%n))
		}
		m.starts[i+1] = int32(len(m.columns))
	}
	m.values = noises[float32](3, len(m.columns), 1)
	return m
}

// powerIteration approaches the largest eigenvector of a sparse matrix of n rows.
func powerIteration(n int) workload {
	matrix := sync.OnceValue(func() csr { return banded(n) })
	want := sync.OnceValue(func() []float64 { return powerInGo(matrix(), n) })
	return workload{units: powerRounds, reps: 9, want: want, tolerance: 1e-4, build: func(r *rig) trial {
		m := matrix()
		starts, columns, values := input(r, m.starts), input(r, m.columns), input(r, m.values)
		x, y, total := input(r, noises[float32](4, n, 1)), alloc[float32](r, n), alloc[float32](r, 1)
		return trial{output: output(r, x), run: r.replay("power", kf.Repeat(powerRounds,
			multiply.Each(starts, columns, values, x, y),
			squares.Each(y, total),
			normalise.Each(total, y, x),
		))}
	}}
}

func powerInGo(m csr, n int) []float64 {
	x, y := noises[float64](4, n, 1), make([]float64, n)
	for range powerRounds {
		length := math.Sqrt(inParallel(n, func(lo, hi int) float64 {
			for i := lo; i < hi; i++ {
				y[i] = 0
				for k := m.starts[i]; k < m.starts[i+1]; k++ {
					y[i] += float64(m.values[k]) * x[m.columns[k]]
				}
			}
			return dotInGo(y[lo:hi], y[lo:hi])
		}))
		for i := range x {
			x[i] = y[i] / length
		}
	}
	return x
}
