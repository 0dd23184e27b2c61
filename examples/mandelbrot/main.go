// Mandelbrot draws the Mandelbrot set on every device of this machine and of some
// servers. Each takes the next band of rows when it is free, so the fast draw more.
//
//	go run ./examples/mandelbrot [-size 4096] [-out mandelbrot.png] [URL-FILE...]
//
// A URL file is what "kernflow serve" writes.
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
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

const rounds, bandRows = 1000, 64

var escape = kf.For("escape", "int top, float step, uint8_t& shade", `
	float cx = ix*step - 2.25f, cy = (top + iy)*step - 1.5f, x = 0, y = 0;
	int round = 0;
	for (; round < ROUNDS && x*x + y*y <= 4; round++) {
		float next = x*x - y*y + cx;
		y = 2*x*y + cy;
		x = next;
	}
	shade = round == ROUNDS ? 0 : 255*round / (round + 24);`, kf.Define("ROUNDS", rounds))

func main() {
	size := flag.Int("size", 4096, "the width and height, in pixels")
	out := flag.String("out", "mandelbrot.png", "the file to write")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, *size, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, report io.Writer, size int, out string, urlFiles []string) error {
	const maxSize = 1 << 15
	if size < 1 || size > maxSize {
		return fmt.Errorf("want a size from 1 to %d", maxSize)
	}
	painters, err := findPainters(ctx, urlFiles)
	if err != nil {
		return err
	}
	picture := image.NewGray(image.Rect(0, 0, size, size))
	// Each device starts with a band of its own.
	var next atomic.Int64
	next.Store(int64(len(painters)))
	all, ctx := errgroup.WithContext(ctx)
	for i, p := range painters {
		all.Go(func() error { return p.paint(ctx, picture, i, &next) })
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for _, p := range painters {
		fmt.Fprintf(report, "%5d rows on %s of %s (%s)\n", p.rows, p.Spec, p.where, p.Name)
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return os.WriteFile(out, encoded.Bytes(), 0o666)
}

type painter struct {
	kf.DeviceInfo
	// url is empty for this machine.
	where, url string
	rows       int
}

func findPainters(ctx context.Context, urlFiles []string) (painters []*painter, err error) {
	add := func(where, url string, devices []kf.DeviceInfo) {
		for _, d := range distinct(devices) {
			painters = append(painters, &painter{DeviceInfo: d, where: where, url: url})
		}
	}
	devices, err := kf.Devices(ctx)
	if err != nil {
		return nil, err
	}
	add("this machine", "", devices)
	for _, file := range urlFiles {
		url, err := remote.ReadSecret(file)
		if err != nil {
			return nil, err
		}
		if devices, err = remote.Devices(ctx, url); err != nil {
			return nil, err
		}
		add(file, url, devices)
	}
	return painters, nil
}

// distinct lists each device of one machine once. CUDA and OpenCL may list the same
// GPU, and OpenCL the processor again. Not every driver gives a UUID.
func distinct(devices []kf.DeviceInfo) (list []kf.DeviceInfo) {
	seen := map[string]bool{}
	for _, d := range devices {
		if id := cmp.Or(d.UUID, d.Spec); d.Backend == "cpu" || d.GPU && !seen[id] {
			list, seen[id] = append(list, d), true
		}
	}
	return list
}

func (p *painter) open(ctx context.Context) (*kf.Device, error) {
	if p.url == "" {
		return kf.Open(ctx, p.Spec)
	}
	return remote.Open(ctx, p.url, p.Spec)
}

// paint is the same for a local device and a remote one.
func (p *painter) paint(ctx context.Context, picture *image.Gray, band int, next *atomic.Int64) (err error) {
	dev, err := p.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	size := picture.Stride
	room, err := kf.Alloc[uint8](dev, bandRows*size)
	if err != nil {
		return err
	}
	for ; band*bandRows < size; band = int(next.Add(1)) - 1 {
		top := band * bandRows
		rows := min(bandRows, size-top)
		shades := room.Slice(0, rows*size)
		err := dev.Do(
			escape.Over(kf.D2(size, rows), top, 3/float32(size), shades),
			kf.Download(picture.Pix[top*size:][:rows*size], shades),
		).Wait(ctx)
		if err != nil {
			return err
		}
		p.rows += rows
	}
	return nil
}
