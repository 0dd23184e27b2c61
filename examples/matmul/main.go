// Matmul multiplies two matrices with a tiled kernel from a tree of embedded
// source files, scales the columns by a constant table, and checks the result.
//
//	go run ./examples/matmul [-device opencl] [-n 500] [-tile 16]
package main

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	kf "github.com/kernflow/kernflow"
)

//go:embed kernels
var kernels embed.FS

var gains = []float32{1, 0.5, -2, 0.25, 3}

// problem is the product of an m by k matrix and a k by n one.
type problem struct{ m, n, k, tile int }

func main() {
	device := flag.String("device", "", `"cuda" or "opencl" (default: the best one here)`)
	n := flag.Int("n", 500, "the side of the matrices")
	tile := flag.Int("tile", 16, "the side of a tile")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, *device, problem{*n, *n, *n, *tile}); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, report io.Writer, device string, p problem) (err error) {
	if min(p.m, p.n, p.k, p.tile) < 1 || max(p.m, p.n, p.k) > 1<<15 {
		return errors.New("want a side from 1 to 32768, and a tile of at least 1")
	}
	dev, err := kf.Open(ctx, device)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	kernel, err := load(ctx, dev, p.tile)
	if err != nil {
		return err
	}
	if err := dev.Build(kernel).Wait(ctx); err != nil {
		return err
	}

	as, bs, cs := random(p.m*p.k, 1), random(p.k*p.n, 2), make([]float32, p.m*p.n)
	a, b, c := kf.Temp[float32](len(as)), kf.Temp[float32](len(bs)), kf.Temp[float32](len(cs))
	start := time.Now()
	err = dev.Do(
		kf.Upload(a, as),
		kf.Upload(b, bs),
		kernel.Launch(kf.Cover(kf.D2(p.n, p.m), kf.D2(p.tile, p.tile)), a, b, c, p.m, p.n, p.k),
		kf.Download(cs, c),
	).Wait(ctx)
	took := time.Since(start)
	if err == nil {
		err = p.check(as, bs, cs)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(report, "the %d by %d product is right on %s (%s), in %v with its copies\n",
		p.m, p.n, dev.Info().Spec, dev.Info().Name, took.Round(time.Microsecond))
	return nil
}

// load returns the kernel for dev, with its table filled.
func load(ctx context.Context, dev *kf.Device, tile int) (*kf.Kernel, error) {
	switch dev.Info().Backend {
	case "cuda":
		program, err := cudaProgram()
		if err != nil {
			return nil, err
		}
		table, err := kf.Global[float32](dev, program, "gains")
		if err != nil {
			return nil, err
		}
		return program.Kernel(cudaKernel(tile)), table.Write(ctx, gains)
	case "opencl":
		// The host cannot reach a variable in OpenCL, so the table is compiled in.
		var values []string
		for _, gain := range gains {
			values = append(values, fmt.Sprintf("%.8ef", gain))
		}
		program, err := kf.LoadProgram(kernels, "kernels/opencl/matmul.cl",
			kf.Define("T", "float"), kf.Define("SIDE", tile),
			kf.Define("GAINS", len(gains)), kf.Define("GAIN_VALUES", strings.Join(values, ", ")))
		if err != nil {
			return nil, err
		}
		return program.Kernel("matmul"), nil
	default:
		return nil, errors.New("the cpu device runs no .cu or .cl files: try -device opencl")
	}
}

func cudaProgram() (*kf.Program, error) {
	return kf.LoadProgram(kernels, "kernels/cuda/matmul.cu", kf.Define("GAINS", len(gains)))
}

func cudaKernel(tile int) string { return fmt.Sprintf("linalg::matmul<float, %d>", tile) }

func random(n int, seed uint64) []float32 {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range values {
		values[i] = 2*r.Float32() - 1
	}
	return values
}

// check allows each element the worst rounding of a float32 sum of k terms.
func (p problem) check(a, b, c []float32) error {
	for row := range p.m {
		sums, magnitudes := make([]float64, p.n), make([]float64, p.n)
		for i := range p.k {
			for column := range p.n {
				term := float64(a[row*p.k+i]) * float64(b[i*p.n+column]) * float64(gains[column%len(gains)])
				sums[column] += term
				magnitudes[column] += math.Abs(term)
			}
		}
		for column, want := range sums {
			got := float64(c[row*p.n+column])
			if math.IsNaN(got) || math.Abs(got-want) > float64(p.k+2)*0x1p-24*magnitudes[column] {
				return fmt.Errorf("element (%d, %d) is %v, want %v", row, column, got, want)
			}
		}
	}
	return nil
}
