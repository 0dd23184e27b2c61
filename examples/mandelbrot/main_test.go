package main

import (
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// shade converts each product, which keeps Go from fusing it with a sum.
func shade(column, row, size int) uint8 {
	step := 3 / float32(size)
	cx, cy := float32(float32(column)*step)-2.25, float32(float32(row)*step)-1.5
	var x, y float32
	for round := range rounds {
		if float32(x*x)+float32(y*y) > 4 {
			return uint8(255 * round / (round + 24))
		}
		x, y = float32(x*x)-float32(y*y)+cx, float32(2*x*y)+cy
	}
	return 0
}

func TestRun(t *testing.T) {
	const size = 7*bandRows + 5
	out, urlFile := filepath.Join(t.TempDir(), "set.png"), servertest.URLFile(t)
	var report strings.Builder
	if err := run(t.Context(), &report, size, out, []string{urlFile}); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`[1-9]\d* rows on \S+ of ` + regexp.QuoteMeta(urlFile)).MatchString(report.String()) {
		t.Errorf("the server drew nothing:\n%s", &report)
	}
	f, err := os.Open(out)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	picture, err := png.Decode(f)
	if err != nil {
		t.Fatal(err)
	}
	for i := range size * size {
		if got, want := picture.(*image.Gray).Pix[i], shade(i%size, i/size, size); got != want {
			t.Fatalf("pixel %d of row %d is %d, want %d", i%size, i/size, got, want)
		}
	}
}

func TestEachGPUPaintsOnce(t *testing.T) {
	want := []kf.DeviceInfo{{Spec: "cuda:0", GPU: true, UUID: "a"}, {Spec: "opencl:1", GPU: true}, {Spec: "opencl:2", GPU: true}}
	again := []kf.DeviceInfo{{Spec: "opencl:0", GPU: true, UUID: "a"}, {Spec: "opencl:3"}}
	if got := distinct(append(want, again...)); !slices.Equal(got, want) {
		t.Errorf("the painters are %v", got)
	}
}
