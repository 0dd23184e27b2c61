package main

import (
	"io"
	"math"
	"os"
	"slices"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func open(t *testing.T) *kf.Device {
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	dev, err := kf.Open(t.Context(), "cpu")
	testenv.Need(t, "cpu", err)
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

func (p *particle) orbit(dt float32) {
	pull := dt / float32(math.Pow(float64(p.X*p.X+p.Y*p.Y)+0.01, 1.5))
	p.VX, p.VY = p.VX-pull*p.X, p.VY-pull*p.Y
	p.X, p.Y = p.X+dt*p.VX, p.Y+dt*p.VY
}

func TestSimulationMatchesGo(t *testing.T) {
	const frames, batch = 10, 30
	dev, want := open(t), nozzle(frames*batch)
	sim, err := newSimulation(dev, want)
	if err != nil {
		t.Fatal(err)
	}
	for frame := 1; frame <= frames; frame++ {
		dt := 0.01 * float32(frame)
		if err := sim.advance(t.Context(), frame*batch, dt); err != nil {
			t.Fatal(err)
		}
		for i := range frame * batch {
			want[i].orbit(dt)
		}
	}
	got, err := sim.from.Get(nil).Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if !slices.EqualFunc(got, want, func(a, b particle) bool { return math.Hypot(float64(a.X-b.X), float64(a.Y-b.Y)) < 1e-5 }) {
		t.Errorf("got %v, want %v", got, want)
	}
	hits := make([]int, side*side)
	for _, p := range got {
		hits[int((p.Y+2)/4*side)*side+int((p.X+2)/4*side)]++
	}
	if !slices.EqualFunc(sim.picture.Pix, hits, func(pixel uint8, n int) bool { return int(pixel) == 255-255*4/(n+4) }) {
		t.Error("the picture does not show the particles of the last frame")
	}
	if builds := dev.Stats().GraphBuilds; builds > 2 {
		t.Errorf("%d frames built %d graphs", frames, builds)
	}
}

func TestRunWritesEachFrame(t *testing.T) {
	open(t)
	o := options{device: "cpu", out: t.TempDir(), count: 2, frames: 3}
	if err := run(t.Context(), io.Discard, o); err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir(o.out); err != nil || len(files) != o.frames {
		t.Errorf("got %v, %v, want %d files", files, err, o.frames)
	}
}
