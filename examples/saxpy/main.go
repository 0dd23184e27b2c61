// Saxpy runs the kernel saxpy of a .cu or .cl file, and checks its result.
//
//	go run ./examples/saxpy [-device opencl] [FILE]
//
// With no file it takes the one beside this program that suits the device.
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
	"os"
	"path/filepath"

	kf "github.com/kernflow/kernflow"
)

//go:embed saxpy.cu saxpy.cl
var kernels embed.FS

func main() {
	device := flag.String("device", "", `"cuda" or "opencl" (default: the best one here)`)
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, *device, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, report io.Writer, device, file string) (err error) {
	byExtension := map[string]string{".cu": "cuda", ".cl": "opencl"}
	dev, err := kf.Open(ctx, cmp.Or(device, byExtension[filepath.Ext(file)]))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	program, err := load(file, dev.Info().Backend)
	if err != nil {
		return err
	}

	const n, a = 1 << 20, 2
	xs, ys := make([]float32, n), make([]float32, n)
	for i := range n {
		xs[i], ys[i] = float32(i), 1
	}
	x, y := kf.Temp[float32](n), kf.Temp[float32](n)
	err = dev.Do(
		kf.Upload(x, xs),
		kf.Upload(y, ys),
		program.Kernel("saxpy").Over(kf.D1(n), a, x, y, n),
		kf.Download(ys, y),
	).Wait(ctx)
	if err != nil {
		return err
	}

	for i, got := range ys {
		if want := a*xs[i] + 1; got != want {
			return fmt.Errorf("y[%d] is %v, want %v", i, got, want)
		}
	}
	fmt.Fprintf(report, "all %d results are right on %s (%s)\n", n, dev.Info().Spec, dev.Info().Name)
	return nil
}

func load(file, backend string) (*kf.Program, error) {
	switch {
	case backend == "cpu":
		return nil, errors.New("the cpu device runs no .cu or .cl files: try -device opencl")
	case file != "":
		return kf.LoadProgram(os.DirFS(filepath.Dir(file)), filepath.Base(file))
	case backend == "cuda":
		return kf.LoadProgram(kernels, "saxpy.cu")
	default:
		return kf.LoadProgram(kernels, "saxpy.cl")
	}
}
