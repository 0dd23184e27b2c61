// Cublas calls a CUDA library in the middle of a graph: a For kernel scales a
// matrix, cuBLAS multiplies it by another, and a For kernel clips the product. It
// checks several launches against plain Go.
//
//	go run ./examples/cublas [-lib /path/to/libcublas.so.13]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"

	kf "github.com/kernflow/kernflow"
)

// The matrices are size × size, by columns, as cuBLAS has them.
const size = 256

var (
	scale = kf.For("scale", "float factor, const float& x, float& y", "y = factor*x;")
	clip  = kf.For("clip", "float& y", "if (y < 0) y = 0;")
)

func main() {
	path := flag.String("lib", "", "the `path` of cuBLAS 12 or 13 (default: look in the usual places)")
	flag.Parse()
	paths := libraryNames
	if *path != "" {
		paths = []string{*path}
	}
	if err := run(context.Background(), paths); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, paths []string) (err error) {
	dev, err := kf.Open(ctx, "cuda")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	blas, err := loadCublas(paths)
	if err != nil {
		return err
	}

	// A handle belongs to the context that is current when it is made.
	var handle uintptr
	if err := dev.Native(func(*kf.Native) error { return status("cublasCreate", blas.create(&handle)) }); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, dev.Native(func(*kf.Native) error { return status("cublasDestroy", blas.destroy(handle)) }))
	}()

	as, bs := randomMatrix(), randomMatrix()
	a, errA := kf.FromSlice(dev, as)
	b, errB := kf.FromSlice(dev, bs)
	scaled, errScaled := kf.Alloc[float32](dev, size*size)
	product, errProduct := kf.Alloc[float32](dev, size*size)
	workspace, errWorkspace := kf.Alloc[byte](dev, 32<<20)
	if err := errors.Join(errA, errB, errScaled, errProduct, errWorkspace); err != nil {
		return err
	}

	factor := kf.NewVar("factor", float32(1))
	layer := kf.NewGraph("layer",
		scale.Each(factor, a, scaled),
		multiply(blas, handle, product, scaled, b, workspace),
		clip.Each(product),
	)
	for _, f := range []float32{1, -2, 0.5, 3} {
		factor.Set(f)
		dev.Do(layer)
		got, err := product.Read(ctx)
		if err != nil {
			return err
		}
		if err := verify(got, f, as, bs); err != nil {
			return err
		}
		fmt.Printf("max(0, %g·A·B) on %s agrees with Go\n", f, dev.Info().Name)
	}
	return layer.Close()
}

// multiply is the op c = a·b. The memory listed at its end orders it among the
// other steps.
func multiply(blas *cublas, handle uintptr, c, a, b *kf.Buffer[float32], workspace *kf.Buffer[byte]) kf.Op {
	return kf.Capture("sgemm", func(n *kf.Native) error {
		pa, errA := n.Pointer(a)
		pb, errB := n.Pointer(b)
		pc, errC := n.Pointer(c)
		scratch, errScratch := n.Pointer(workspace)
		if err := errors.Join(errA, errB, errC, errScratch); err != nil {
			return err
		}
		if err := status("cublasSetStream", blas.setStream(handle, n.Stream())); err != nil {
			return err
		}
		// With no workspace cuBLAS allocates, which a captured step may not. Setting
		// the stream drops the workspace, so this comes second.
		if err := status("cublasSetWorkspace", blas.setWorkspace(handle, scratch, uintptr(workspace.Len()))); err != nil {
			return err
		}
		alpha, beta := float32(1), float32(0)
		return status("cublasSgemm", blas.sgemm(handle, 0, 0, size, size, size, &alpha, pa, size, pb, size, &beta, pc, size))
	}, kf.ReadOnly(a), kf.ReadOnly(b), c, workspace)
}

func randomMatrix() []float32 {
	m := make([]float32, size*size)
	for i := range m {
		m[i] = rand.Float32() - 0.5
	}
	return m
}

func verify(got []float32, factor float32, a, b []float32) error {
	for i, value := range got {
		row, column := i%size, i/size
		var want float64
		for k := range size {
			want += float64(factor*a[k*size+row]) * float64(b[column*size+k])
		}
		want = max(want, 0)
		if miss := math.Abs(float64(value) - want); miss > 1e-3 || math.IsNaN(miss) {
			return fmt.Errorf("with factor %g, element (%d, %d) is %g, want %g", factor, row, column, value, want)
		}
	}
	return nil
}
