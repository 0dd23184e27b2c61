package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	kf "github.com/kernflow/kernflow"
)

// freshProcessVariable makes this program time the cache in the folder that it names.
const freshProcessVariable = "KERNFLOW_BENCH_CACHED"

const cachedKernels = 21

// withCache calls use with a device of its own, whose cache is dir.
func withCache(ctx context.Context, spec, dir string, use func(*rig) float64) float64 {
	r := &rig{ctx: ctx, dev: must(kf.Open(ctx, spec, kf.WithCacheDir(dir)))}
	r.owned = append(r.owned, r.dev)
	defer r.close()
	return use(r)
}

func (r *rig) build(items ...kf.Buildable) float64 {
	return microseconds(func() { check(r.dev.Build(items...).Wait(r.ctx)) })
}

// expect runs op on one element, x = 1 and y = 2, and checks y.
func (r *rig) expect(want float32, op func(x, y *kf.Buffer[float32]) kf.Op) {
	x, y := input(r, []float32{1}), input(r, []float32{2})
	r.do(op(x, y))
	check(compare(output(r, y)(), []float64{float64(want)}, 0))
}

func scaledAdd(factor int) *kf.ForKernel {
	return kf.For(fmt.Sprint("add", factor), "const float& x, float& y", fmt.Sprintf("y += x * %d;", factor))
}

// coldBuild times the compilation of kernels that no cache has seen, the compiler's
// own included, once the compiler is loaded.
func (s *suite) coldBuild(count int, together bool) contender {
	return contender{name: "kernflow", measure: func() float64 {
		return withCache(s.ctx, s.info.Spec, filepath.Join(s.dir, "cold"), func(r *rig) (elapsed float64) {
			first := rand.IntN(1 << 23)
			r.build(scaledAdd(first + count))
			kernels := make([]kf.Buildable, count)
			for i := range kernels {
				kernels[i] = scaledAdd(first + i)
				if !together {
					elapsed += r.build(kernels[i])
				}
			}
			if together {
				elapsed = r.build(kernels...)
			}
			r.expect(float32(first+2), func(x, y *kf.Buffer[float32]) kf.Op { return scaledAdd(first).Each(x, y) })
			return elapsed
		})
	}}
}

// useKernels runs several kernels once each, and returns the median time for that.
func useKernels(r *rig) float64 {
	x, y, want := input(r, []float32{1}), input(r, []float32{0}), 0.0
	samples := make([]float64, cachedKernels)
	for i := range samples {
		op := scaledAdd(i).Each(x, y)
		if backend := r.dev.Info().Backend; backend != "cpu" {
			op = chainProgram(backend, kf.Define("VARIANT", i)).Kernel("step0").Over(kf.D1(1), 1, i, x, y)
		}
		samples[i], want = microseconds(func() { r.do(op) }), want+float64(i)
	}
	check(compare(output(r, y)(), []float64{want}, 0))
	return median(samples)
}

// timeFreshProcess fills a cache, and has a new process use it.
func (s *suite) timeFreshProcess() float64 {
	dir := filepath.Join(s.dir, "cached")
	withCache(s.ctx, s.info.Spec, dir, useKernels)
	cmd := exec.CommandContext(s.ctx, must(os.Executable()), "-device", s.info.Spec)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), freshProcessVariable+"="+dir), os.Stderr
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(cmd.Output()))), 64))
}

// timeCachedKernels is the new process. It fails if it needed a compiler.
func timeCachedKernels(ctx context.Context, o options, dir string, out io.Writer) error {
	figure, err := attempt(func() float64 {
		return withCache(ctx, o.device, dir, func(r *rig) float64 {
			figure := useKernels(r)
			if n := r.dev.Stats().Compiles; n > 0 {
				check(fmt.Errorf("%d cached kernels were compiled again", n))
			}
			if r.dev.Info().Backend == "cuda" && bytes.Contains(must(os.ReadFile("/proc/self/maps")), []byte("libnvrtc")) {
				check(errors.New("NVRTC was loaded for cached kernels"))
			}
			return figure
		})
	})
	if err == nil {
		_, err = fmt.Fprintln(out, figure)
	}
	return err
}
