package main

import (
	"errors"
	"slices"

	kf "github.com/kernflow/kernflow"
)

// transfer moves bytes between a Go slice, ordinary or pinned, and the device.
func transfer(bytes int, upload, pinned bool) workload {
	n := bytes / 8
	pattern := func(i int) uint64 { return uint64(i+1) * 0x9e3779b97f4a7c15 }
	return workload{units: bytes, reps: min(max(256<<20/bytes, minReps), 51), build: func(r *rig) trial {
		host, device := hostSlice(r, n, pinned), alloc[uint64](r, n)
		for i := range host {
			host[i] = pattern(i)
		}
		up, down := kf.Upload(device, host), kf.Download(host, device)
		// The checked run finds its destination empty.
		timed, empty, fetch := up, func() { r.do(kf.Fill(device, 0)) }, func() { clear(host); r.do(down) }
		if !upload {
			r.do(up)
			timed, empty, fetch = down, func() { clear(host) }, func() {}
		}
		r.restorers = append(r.restorers, empty)
		return trial{run: func() { r.do(timed) }, output: func() []float64 {
			fetch()
			for i, v := range host {
				if v != pattern(i) {
					check(errors.New("wrong result: the data changed on its way"))
				}
			}
			return nil
		}}
	}}
}

func hostSlice(r *rig, n int, pinned bool) []uint64 {
	if !pinned {
		return make([]uint64, n)
	}
	b := must(kf.AllocHost[uint64](r.dev, n))
	r.owned = append(r.owned, b)
	return b.Data()
}

// streamKernel is one of the kernels of the STREAM benchmark, or a sum.
type streamKernel struct {
	name string
	// arrays counts those that it reads or writes.
	arrays int
	// target is a fraction of the bandwidth of a copy.
	target float64
	op     func(a, b, c *kf.Buffer[float64]) kf.Op
	// value is what it writes for one element, or nil for the sum.
	value func(a, b float64) float64
}

const (
	// streamRuns launches share one wait.
	streamRuns = 4
	// The inputs repeat with this period. They are whole numbers, so sums are exact.
	streamPeriod = 1021
)

var (
	streamStart = kf.For("start", "int period, double& a, double& b", "a = i % period; b = period - 2*a;")
	streamCopy  = kf.For("copy", "const double& a, double& c", "c = a;")
	streamScale = kf.For("scale", "double s, const double& a, double& c", "c = s*a;")
	streamAdd   = kf.For("add", "const double& a, const double& b, double& c", "c = a + b;")
	streamTriad = kf.For("triad", "double s, const double& a, const double& b, double& c", "c = a + s*b;")
	streamSum   = kf.For("total", "const double& a, sum double& c", "c += a;")
)

type doubles = *kf.Buffer[float64]

var streamKernels = []streamKernel{
	{"copy", 2, 0.95, func(a, _, c doubles) kf.Op { return streamCopy.Each(a, c) }, func(a, _ float64) float64 { return a }},
	{"scale", 2, 0.95, func(a, _, c doubles) kf.Op { return streamScale.Each(3, a, c) }, func(a, _ float64) float64 { return 3 * a }},
	{"add", 3, 0.95, func(a, b, c doubles) kf.Op { return streamAdd.Each(a, b, c) }, func(a, b float64) float64 { return a + b }},
	{"triad", 3, 0.95, func(a, b, c doubles) kf.Op { return streamTriad.Each(3, a, b, c) }, func(a, b float64) float64 { return a + 3*b }},
	{"sum", 1, 0.90, func(a, _, c doubles) kf.Op { return streamSum.Each(a, c.Slice(0, 1)) }, nil},
}

func deviceCopy(n int) workload {
	k := streamKernels[0]
	k.op = func(a, _, c doubles) kf.Op { return kf.Copy(c, a) }
	return k.workload(n)
}

// workload checks the first and last elements of the result, and the sum of all.
func (k streamKernel) workload(n int) workload {
	return workload{
		units: streamRuns * k.arrays * 8 * n, reps: 9,
		want: func() []float64 { return k.reference(n) },
		build: func(r *rig) trial {
			a, b, c, total := alloc[float64](r, n), alloc[float64](r, n), alloc[float64](r, n), alloc[float64](r, 1)
			r.do(streamStart.Each(streamPeriod, a, b))
			op := k.op(a, b, c)
			return trial{
				run: func() {
					for range streamRuns - 1 {
						r.dev.Do(op)
					}
					r.do(op)
				},
				output: func() []float64 {
					r.do(streamSum.Each(c, total))
					return slices.Concat(output(r, total)(), output(r, c.Slice(1, streamPeriod))(), output(r, c.Slice(n-1, n))())
				},
			}
		},
	}
}

func (k streamKernel) reference(n int) []float64 {
	want := make([]float64, streamPeriod+1)
	var total float64
	for i := range streamPeriod {
		v := float64(i)
		if k.value != nil {
			v = k.value(v, streamPeriod-2*v)
			want[i] = v
		}
		total += v * float64((n-i+streamPeriod-1)/streamPeriod)
	}
	want[0], want[streamPeriod] = total, want[(n-1)%streamPeriod]
	return want
}
