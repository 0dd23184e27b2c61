package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	kf "github.com/kernflow/kernflow"
)

// workload is some work with a known result.
type workload struct {
	// units is what one run's time is divided by: its steps, rounds or bytes.
	units int
	// reps is the most runs to time. With 1 there is no warm-up either.
	reps int
	// want is the output of one run, by plain Go. It is nil if the trial checks
	// itself. tolerance is relative to the largest value.
	want      func() []float64
	tolerance float64
	build     func(*rig) trial
}

// trial is a workload that is ready to run on a device.
type trial struct {
	run func()
	// measure, if set, replaces run and times itself.
	measure func() float64
	// settle, if set, follows each run and is not timed.
	settle func()
	// output reads the result, or checks it if the workload has no want.
	output func() []float64
}

const (
	warmUps = 2
	// After minReps, a measurement stops once it has taken timeBudget.
	minReps    = 3
	timeBudget = time.Second
)

// time returns the microseconds for each unit of w, if its result is right.
func (s *suite) time(w workload, how setup) float64 {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	r := &rig{ctx: ctx, dev: s.device(how), serial: how.serial}
	if s.explain && how == s.optimised() {
		r.plans = s.out
	}
	defer r.close()
	t := w.build(r)
	for i := 0; i < warmUps && w.reps > 1; i++ {
		t.sample()
	}
	var samples []float64
	for start := time.Now(); len(samples)+1 < w.reps && (len(samples)+1 < minReps || time.Since(start) < timeBudget); {
		samples = append(samples, t.sample())
	}
	// The run that is checked is the last, so it takes the same path as those timed.
	for _, restore := range r.restorers {
		restore()
	}
	samples = append(samples, t.sample())
	if got := t.output(); w.want != nil {
		check(compare(got, w.want(), w.tolerance))
	}
	return median(samples) / float64(w.units)
}

func (t trial) sample() float64 {
	if t.measure != nil {
		return t.measure()
	}
	elapsed := microseconds(t.run)
	if t.settle != nil {
		t.settle()
	}
	return elapsed
}

func microseconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1e6
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

func compare(got, want []float64, tolerance float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("wrong result: %d values, want %d", len(got), len(want))
	}
	limit := tolerance * max(slices.Max(want), -slices.Min(want))
	for i := range want {
		if miss := math.Abs(got[i] - want[i]); miss > limit || math.IsNaN(miss) {
			return fmt.Errorf("wrong result: value %d is %v, want %v", i, got[i], want[i])
		}
	}
	return nil
}

// noise is a number in [0, 1) that looks random. The peers compute the same ones.
func noise(seed, i int) float32 {
	h := (uint32(i) + uint32(seed)*0x1000193) * 2654435761
	h = (h ^ h>>15) * 2246822519
	return float32(h>>8) / (1 << 24)
}

// inParallel shares out the range 0 to n-1 among the cores, and adds up what the
// parts return. It keeps the references from holding up the run.
func inParallel(n int, part func(lo, hi int) float64) (total float64) {
	sums := make([]float64, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for k := range sums {
		wg.Go(func() { sums[k] = part(k*n/len(sums), (k+1)*n/len(sums)) })
	}
	wg.Wait()
	for _, sum := range sums {
		total += sum
	}
	return total
}

type number interface {
	float32 | float64 | int32
}

func noises[T number](seed, n int, scale float32) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(scale * noise(seed, i))
	}
	return values
}

func widen[T number](values []T) []float64 {
	wide := make([]float64, len(values))
	for i, v := range values {
		wide[i] = float64(v)
	}
	return wide
}

// rig owns what a trial makes on a device. Its helpers panic on an error, which
// fails that one measurement.
type rig struct {
	ctx    context.Context
	dev    *kf.Device
	serial bool
	// plans, if set, is where graphs are explained.
	plans io.Writer
	// restorers put the trial back as it was built.
	restorers []func()
	owned     []io.Closer
}

func (r *rig) close() {
	for _, c := range slices.Backward(r.owned) {
		_ = c.Close()
	}
}

func (r *rig) do(ops ...kf.Op) { check(r.dev.Do(ops...).Wait(r.ctx)) }

func (r *rig) graph(name string, ops ...kf.Op) kf.Op {
	g := kf.NewGraph(name, ops...)
	r.owned = append(r.owned, g)
	if r.plans != nil {
		fmt.Fprintf(r.plans, "%.4000s\n", must(g.Explain(r.ctx, r.dev)))
	}
	if r.serial {
		return g.Serial()
	}
	return g
}

// replay returns a function that runs ops as a graph, and waits.
func (r *rig) replay(name string, ops ...kf.Op) func() {
	g := r.graph(name, ops...)
	return func() { r.do(g) }
}

func alloc[T any](r *rig, n int) *kf.Buffer[T] {
	b := must(kf.Alloc[T](r.dev, n))
	r.owned = append(r.owned, b)
	return b
}

// input returns a buffer that holds data, and does again before the checked run.
func input[T any](r *rig, data []T) *kf.Buffer[T] {
	b := alloc[T](r, len(data))
	write := func() { check(b.Write(r.ctx, data)) }
	write()
	r.restorers = append(r.restorers, write)
	return b
}

func output[T number](r *rig, b *kf.Buffer[T]) func() []float64 {
	return func() []float64 { return widen(must(b.Read(r.ctx))) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// attempt turns a panic of check, or any other, into an error.
func attempt(measure func() float64) (figure float64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return measure(), nil
}
