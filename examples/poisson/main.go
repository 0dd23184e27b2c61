// Poisson solves a 2-D Poisson problem by conjugate gradients, and draws the solution.
//
//	go run ./examples/poisson [-device cuda] [-size 512] [-in source.png] [-out poisson.png]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	kf "github.com/kernflow/kernflow"
)

const (
	defaultSize = 256
	maxSize     = 8192
)

type options struct {
	device, in, out string
	size            int
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "", `"cuda", "opencl" or "cpu" (default: the best one here)`)
	flag.IntVar(&o.size, "size", 0, fmt.Sprintf("points along the grid's longer side (default: as in the image, or %d)", defaultSize))
	flag.StringVar(&o.in, "in", "", "a PNG whose brightness is the source term")
	flag.StringVar(&o.out, "out", "poisson.png", "the PNG to draw the solution in")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q: name the source with -in", flag.Arg(0))
	}
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, report io.Writer, o options) (err error) {
	source, err := o.source()
	if err != nil {
		return err
	}
	dev, err := kf.Open(ctx, o.device)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	fmt.Fprintf(report, "device      %s (%s)\n", dev.Info().Spec, dev.Info().Name)
	fmt.Fprintf(report, "grid        %d x %d\n", source.width, source.height)

	s, err := solve(ctx, dev, source)
	if err != nil {
		return err
	}
	fmt.Fprintf(report, "iterations  %d\n", s.iterations)
	fmt.Fprintf(report, "residual    %.2e\n", residual(s.grid, source))
	fmt.Fprintf(report, "time        %v\n", s.elapsed)
	if err := s.save(o.out); err != nil {
		return err
	}
	fmt.Fprintf(report, "solution    %s\n", o.out)
	return nil
}

func (o options) source() (grid, error) {
	switch {
	case o.size < 0 || o.size > maxSize:
		return grid{}, fmt.Errorf("-size is %d: want 1 to %d", o.size, maxSize)
	case o.in == "":
		return dipole(cmp.Or(o.size, defaultSize)), nil
	case sameFile(o.in, o.out):
		return grid{}, errors.New("the solution would overwrite the source: choose another -out")
	default:
		return load(o.in, o.size)
	}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
