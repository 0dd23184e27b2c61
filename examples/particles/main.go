// Particles simulates a stream of particles that orbit a star, and draws each frame.
// Their number and the time step change every frame, and one graph serves them all.
//
//	go run ./examples/particles [-device cuda] [-count 200000] [-frames 60] [-out frames]
package main

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"image"
	"image/png"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"

	kf "github.com/kernflow/kernflow"
)

type options struct {
	device, out   string
	count, frames int
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "", `"cuda", "opencl" or "cpu" (default: the best one here)`)
	flag.IntVar(&o.count, "count", 200_000, "particles in the last frame")
	flag.IntVar(&o.frames, "frames", 60, "frames to draw")
	flag.StringVar(&o.out, "out", "frames", "the folder to write them to")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, report io.Writer, o options) (err error) {
	const maxCount = 1 << 26
	if o.frames < 1 || o.count < 1 || o.count > maxCount {
		return fmt.Errorf("want at least one frame, and 1 to %d particles", maxCount)
	}
	dev, err := kf.Open(ctx, o.device)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	sim, err := newSimulation(dev, nozzle(o.count))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.out, 0o777); err != nil {
		return err
	}
	for frame := range o.frames {
		count, dt := o.count*(frame+1)/o.frames, 0.1+0.04*math.Sin(float64(frame)/5)
		if err := sim.advance(ctx, count, float32(dt)); err != nil {
			return err
		}
		if err := save(filepath.Join(o.out, fmt.Sprintf("frame%04d.png", frame)), sim.picture); err != nil {
			return err
		}
	}
	fmt.Fprintf(report, "%d frames in %s, on %s; graphs built: %d\n", o.frames, o.out, dev.Info().Spec, dev.Stats().GraphBuilds)
	return nil
}

func save(path string, img image.Image) error {
	var out bytes.Buffer
	if err := png.Encode(&out, img); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o666)
}
