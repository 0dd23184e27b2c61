package kernflow_test

import (
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/op"
)

// eager runs the cpu device's work inside Do, as a GPU's is issued.
type eager struct{ op.Executor }

func (x eager) Prepare(w *op.Work, wait bool) error {
	err := x.Executor.Prepare(w, wait)
	w.Blocks = false
	return err
}

func tinyLaunch(tb testing.TB, opts ...kf.Option) (dev *kf.Device, step func(a any) kf.Op) {
	dev, err := kf.Open(tb.Context(), "cpu", append(opts, func(c *device.Config) {
		c.Connect = func(spec string, _ device.Config) (op.Executor, error) {
			x, err := device.Open(spec, device.Config{})
			return eager{x}, err
		}
	})...)
	check(tb, err)
	return dev, tinyStep(tb, dev)
}

func tinyStep(tb testing.TB, dev *kf.Device) (step func(a any) kf.Op) {
	tb.Cleanup(func() { check(tb, dev.Close()) })
	x, err := kf.Alloc[float32](dev, 4)
	check(tb, err)
	y, err := kf.Alloc[float32](dev, 4)
	check(tb, err)
	axpy := kf.For("axpy", "float a, const float& x, float& y", "y = a*x + y;")
	step = func(a any) kf.Op { return axpy.Each(a, x, y) }
	check(tb, dev.Do(step(2)).Wait(tb.Context()))
	return step
}

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// BenchmarkLaunch measures what kernflow adds to a driver's launch.
func BenchmarkLaunch(b *testing.B) {
	dev, step := tinyLaunch(b)
	b.ReportAllocs()
	for b.Loop() {
		dev.Do(step(2))
	}
}

func BenchmarkPatchedReplay(b *testing.B) {
	dev, step := tinyLaunch(b)
	a := kf.NewVar("a", float32(1))
	g := kf.NewGraph("step", step(a), step(2))
	check(b, dev.Do(g).Wait(b.Context()))
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		a.Set(float32(i))
		dev.Do(g)
	}
}

func BenchmarkLaunchAndWait(b *testing.B) {
	dev, step := tinyLaunch(b)
	b.ReportAllocs()
	for b.Loop() {
		check(b, dev.Do(step(2)).Wait(b.Context()))
	}
}

// BenchmarkBuild measures the making of a graph of 1,000 launches, and its first run.
func BenchmarkBuild(b *testing.B) {
	dev, step := tinyLaunch(b, kf.WithPasses(kf.PassLanes))
	b.ReportAllocs()
	ops := make([]kf.Op, 1000)
	for b.Loop() {
		for i := range ops {
			ops[i] = step(2)
		}
		g := kf.NewGraph("chain", ops...)
		check(b, dev.Do(g).Wait(b.Context()))
		check(b, g.Close())
	}
}

// BenchmarkDeviceLaunch measures direct launches on the best device here.
func BenchmarkDeviceLaunch(b *testing.B) {
	dev, err := kf.Open(b.Context(), "")
	check(b, err)
	step := tinyStep(b, dev)
	for b.Loop() {
		for range 1000 {
			dev.Do(step(2))
		}
		check(b, dev.Sync(b.Context()))
	}
}
