package main

import (
	"sync"

	kf "github.com/kernflow/kernflow"
)

const (
	waveRounds          = 40
	waveStep    float32 = 0.4
	waveDamping float32 = 0.999
)

var (
	pushX = kf.For("pushX", "float dt, const float* p, float& vx", "if (ix < nx-1) vx -= dt*(p[i+1] - p[i]);")
	pushY = kf.For("pushY", "float dt, const float* p, float& vy", "if (iy < ny-1) vy -= dt*(p[i+nx] - p[i]);")
	press = kf.For("press", "float dt, const float* vx, const float* vy, float& p",
		"p -= dt*(vx[i] - (ix > 0 ? vx[i-1] : 0) + vy[i] - (iy > 0 ? vy[i-nx] : 0));")
	damp   = kf.For("damp", "float factor, float& p", "p *= factor;")
	expose = kf.For("expose", "const float& p, float& exposure", "exposure += p*p;")
)

// wave is sound in a square room: a pressure, two velocities on a staggered grid,
// and each point's exposure.
func wave(width int) workload {
	n, size := width*width, kf.D2(width, width)
	want := sync.OnceValue(func() []float64 { return waveInGo(width) })
	return workload{units: waveRounds, reps: 9, want: want, tolerance: 1e-4, build: func(r *rig) trial {
		zero := make([]float32, n)
		p, vx, vy, exposure := input(r, noises[float32](1, n, 1)), input(r, zero), input(r, zero), input(r, zero)
		return trial{output: output(r, exposure), run: r.replay("wave", kf.Repeat(waveRounds,
			pushX.Over(size, waveStep, p, vx),
			pushY.Over(size, waveStep, p, vy),
			press.Over(size, waveStep, vx, vy, p),
			damp.Each(waveDamping, p),
			expose.Each(p, exposure),
		))}
	}}
}

func waveInGo(width int) []float64 {
	n := width * width
	// The velocities have a row of zeros in front, and are zero on the far walls.
	p, vx, vy, exposure := noises[float32](1, n, 1), make([]float32, width+n), make([]float32, width+n), make([]float32, n)
	for range waveRounds {
		for row := 0; row < n; row += width {
			for i := row; i < row+width-1; i++ {
				vx[width+i] -= waveStep * (p[i+1] - p[i])
			}
		}
		for i := range n - width {
			vy[width+i] -= waveStep * (p[i+width] - p[i])
		}
		for i := range p {
			p[i] = waveDamping * (p[i] - waveStep*(vx[width+i]-vx[width+i-1]+vy[width+i]-vy[i]))
			exposure[i] += p[i] * p[i]
		}
	}
	return widen(exposure)
}
