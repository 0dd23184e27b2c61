package main

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func open(t *testing.T) *kf.Device {
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	dev, err := kf.Open(t.Context(), "cpu")
	testenv.Need(t, "cpu", err)
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

func write(t *testing.T, img image.Image) string {
	var data bytes.Buffer
	path := filepath.Join(t.TempDir(), "source.png")
	if err := png.Encode(&data, img); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSolveRecoversAKnownSolution(t *testing.T) {
	dev := open(t)
	for _, size := range [][2]int{{37, 20}, {1, 9}, {1, 1}} {
		want := newGrid(size[0], size[1], func(x, y int) float64 { return 1 + math.Sin(float64(x*x+3*y)) })
		source := newGrid(size[0], size[1], func(x, y int) float64 {
			return 4*want.at(x, y) - want.at(x-1, y) - want.at(x+1, y) - want.at(x, y-1) - want.at(x, y+1)
		})
		got, err := solve(t.Context(), dev, source)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(got.values, want.values, func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }) {
			t.Errorf("%v: got %v, want %v", size, got.values, want.values)
		}
		if r := residual(got.grid, source); !(r < 2*tolerance) {
			t.Errorf("%v: the residual is %g after %d iterations", size, r, got.iterations)
		}
	}
}

func TestEveryColourTypeGivesOneSource(t *testing.T) {
	bounds, lit := image.Rect(0, 0, 8, 4), image.Rect(2, 0, 5, 2)
	for _, img := range []draw.Image{
		image.NewGray(bounds), image.NewGray16(bounds), image.NewNRGBA(bounds), image.NewNRGBA64(bounds),
		image.NewPaletted(bounds, color.Palette{color.Black, color.White}),
	} {
		draw.Draw(img, lit, image.White, image.Point{}, draw.Src)
		got, err := load(write(t, img), 4)
		if want := []float64{0, 1, 0.5, 0, 0, 0, 0, 0}; err != nil || got.width != 4 || !slices.Equal(got.values, want) {
			t.Errorf("%T: got %v, %v, want %v", img, got, err, want)
		}
	}
}

func TestRunReportsAndDraws(t *testing.T) {
	open(t)
	out := filepath.Join(t.TempDir(), "out.png")
	for _, c := range []struct {
		options       options
		line          string
		width, height int
	}{
		{options{size: 24}, "e-09\n", 24, 24},
		{options{in: write(t, image.NewGray(image.Rect(0, 0, 7, 3)))}, "iterations  0\nresidual    0.00e+00\n", 7, 3},
	} {
		var report strings.Builder
		c.options.device, c.options.out = "cpu", out
		if err := run(t.Context(), &report, c.options); err != nil || !strings.Contains(report.String(), c.line) {
			t.Fatalf("got %v and\n%s\nwant %q", err, &report, c.line)
		}
		if got, err := load(out, 0); err != nil || got.width != c.width || got.height != c.height {
			t.Errorf("the picture is %d x %d (%v), want %d x %d", got.width, got.height, err, c.width, c.height)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	source := write(t, image.NewGray(image.Rect(0, 0, maxSize+1, 1)))
	for want, o := range map[string]options{
		"-size":     {size: -1},
		"not a PNG": {in: "main.go"},
		"absent":    {in: "absent.png"},
		"at most":   {in: source},
		"overwrite": {in: source, out: source},
	} {
		if err := run(t.Context(), io.Discard, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}
