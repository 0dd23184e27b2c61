package main

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"slices"
)

// A grid holds a value for each point, row by row.
type grid struct {
	width, height int
	values        []float64
}

func newGrid(width, height int, at func(x, y int) float64) grid {
	g := grid{width, height, make([]float64, width*height)}
	for i := range g.values {
		g.values[i] = at(i%width, i/width)
	}
	return g
}

// at is 0 outside the grid.
func (g grid) at(x, y int) float64 {
	if x < 0 || x >= g.width || y < 0 || y >= g.height {
		return 0
	}
	return g.values[y*g.width+x]
}

func squaredNorm(values []float64) (sum float64) {
	for _, v := range values {
		sum += v * v
	}
	return sum
}

// residual is how far u is from solving the problem, relative to the source b.
func residual(u, b grid) float64 {
	r := newGrid(b.width, b.height, func(x, y int) float64 {
		return b.at(x, y) - (4*u.at(x, y) - u.at(x-1, y) - u.at(x+1, y) - u.at(x, y-1) - u.at(x, y+1))
	})
	return math.Sqrt(squaredNorm(r.values) / cmp.Or(squaredNorm(b.values), 1))
}

// dipole is a source and a sink.
func dipole(size int) grid {
	return newGrid(size, size, func(x, y int) float64 {
		spot := func(cx, cy float64) float64 {
			d := math.Hypot(float64(x)/float64(size)-cx, float64(y)/float64(size)-cy)
			return 1 / (1 + math.Pow(12*d, 8))
		}
		return spot(0.3, 0.35) - spot(0.7, 0.6)
	})
}

// load reads a PNG's brightness, as it looks on black. A size other than 0 scales
// its longer side to that.
func load(path string, size int) (grid, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return grid{}, err
	}
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return grid{}, fmt.Errorf("%s: %w", path, err)
	}
	w, h, longer := config.Width, config.Height, max(config.Width, config.Height)
	if longer > maxSize {
		return grid{}, fmt.Errorf("%s is %d x %d: want at most %d pixels a side", path, w, h, maxSize)
	}
	img, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return grid{}, fmt.Errorf("%s: %w", path, err)
	}
	size = cmp.Or(size, longer)
	width, height := max(1, w*size/longer), max(1, h*size/longer)
	return newGrid(width, height, func(x, y int) float64 {
		left, top := x*w/width, y*h/height
		return brightness(img, image.Rect(left, top, max(left+1, (x+1)*w/width), max(top+1, (y+1)*h/height)))
	}), nil
}

func brightness(img image.Image, area image.Rectangle) (mean float64) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			mean += float64(color.Gray16Model.Convert(img.At(x, y)).(color.Gray16).Y)
		}
	}
	return mean / math.MaxUint16 / float64(area.Dx()*area.Dy())
}

// save draws the least value black and the greatest white.
func (g grid) save(path string) error {
	lo, hi := slices.Min(g.values), slices.Max(g.values)
	img := image.NewGray16(image.Rect(0, 0, g.width, g.height))
	for i, v := range g.values {
		img.SetGray16(i%g.width, i/g.width, color.Gray16{Y: uint16(math.Round((v - lo) / cmp.Or(hi-lo, 1) * math.MaxUint16))})
	}
	var out bytes.Buffer
	if err := png.Encode(&out, img); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o666)
}
