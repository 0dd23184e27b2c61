package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"io/fs"
	"math"
	"slices"
)

// MaxPixels limits a PNG.
const MaxPixels = 1 << 27

// levels are the values that stand for black and white.
type levels struct{ black, white float64 }

func (s *scope) levels(b *buffer, e *element) levels {
	switch {
	case b.levels != nil:
		l := levels{s.float(b.levels[0]), s.float(b.levels[1])}
		if span := l.white - l.black; span == 0 || math.IsNaN(span) || math.IsInf(span, 0) {
			s.fail(b.line, "buffer %s: range: want two finite values that differ, got %v and %v",
				b.name, l.black, l.white)
		}
		return l
	case isFloat(e.name) || e.name == "bool":
		return levels{0, 1}
	case e == uint16Element:
		return levels{0, math.MaxUint16}
	default:
		return levels{0, math.MaxUint8}
	}
}

func checkPicture(l layout) error {
	switch {
	case isComplex(l.element.name):
		return errors.New("a PNG cannot hold complex numbers")
	case len(l.Shape) != 2 && (len(l.Shape) != 3 || !slices.Contains([]int{1, 3, 4}, l.Shape[2])):
		return fmt.Errorf("a PNG has the shape [height, width], or a third axis of 3 or 4 for colour, not %v", l.Shape)
	case l.Shape[0] == 0 || l.Shape[1] == 0 || float64(l.Shape[0])*float64(l.Shape[1]) > MaxPixels:
		return fmt.Errorf("a PNG has from 1 to %d pixels, not %d by %d", MaxPixels, l.Shape[1], l.Shape[0])
	}
	return nil
}

// openPicture takes the channels from the job, not the file, so that a picture gives
// the same values whether it was saved as grey, with a palette or as RGBA.
func (s *scope) openPicture(f fs.File, b *buffer) (*input, error) {
	var header bytes.Buffer
	config, err := png.DecodeConfig(io.TeeReader(f, &header))
	if err != nil {
		return nil, err
	}
	in := &input{file: f, layout: layout{Shape: []int{config.Height, config.Width}, element: b.element}}
	if in.element == nil {
		in.element = uint8Element
		if m := config.ColorModel; m == color.Gray16Model || m == color.RGBA64Model || m == color.NRGBA64Model {
			in.element = uint16Element
		}
	}
	channels := 1
	if b.channels != nil {
		channels = s.size(b.channels)
	}
	if channels != 1 {
		in.Shape = append(in.Shape, channels)
	}
	l := s.levels(b, in.element)
	if !in.element.holds(l.black) || !in.element.holds(l.white) {
		return nil, fmt.Errorf("the range from %v to %v does not fit in %s", l.black, l.white, in.element.name)
	}
	in.read = func(ctx context.Context, m memory) error {
		picture, err := png.Decode(io.MultiReader(&header, f))
		if err != nil {
			return err
		}
		return m.readNumbers(ctx, samples(picture, channels, l, !isFloat(in.element.name)))
	}
	return in, checkPicture(in.layout)
}

// samples returns a function that gives each channel of each pixel in turn.
func samples(picture image.Image, channels int, l levels, whole bool) func() float64 {
	var pixel [4]uint16
	at, width := 0, picture.Bounds().Dx()
	return func() float64 {
		index, channel := at/channels, at%channels
		at++
		if channel == 0 {
			pixel = straight(picture.At(index%width, index/width))
			if channels == 1 {
				opaque := color.RGBA64{pixel[0], pixel[1], pixel[2], math.MaxUint16}
				pixel[0] = color.Gray16Model.Convert(opaque).(color.Gray16).Y
			}
		}
		x := l.black + float64(pixel[channel])*(l.white-l.black)/math.MaxUint16
		if whole {
			return math.Round(x)
		}
		return x
	}
}

// straight returns a colour as the file has it. Going through RGBA would multiply
// it by its alpha, and lose it.
func straight(c color.Color) [4]uint16 {
	const widen = 0x101
	if c, ok := c.(color.NRGBA); ok {
		return [4]uint16{uint16(c.R) * widen, uint16(c.G) * widen, uint16(c.B) * widen, uint16(c.A) * widen}
	}
	wide := color.NRGBA64Model.Convert(c).(color.NRGBA64)
	return [4]uint16{wide.R, wide.G, wide.B, wide.A}
}

// writePicture writes 16 bits a channel for uint16, and otherwise 8.
func writePicture(w io.Writer, a *Array, l levels) error {
	bounds := image.Rect(0, 0, a.Shape[1], a.Shape[0])
	deep := a.Type == uint16Element.name
	channels := 1
	if len(a.Shape) == 3 {
		channels = a.Shape[2]
	}
	top, opaque := float64(math.MaxUint8), []byte{0xff}
	if deep {
		top, opaque = math.MaxUint16, []byte{0xff, 0xff}
	}
	var pix []byte
	for i, x := range a.Floats() {
		level := 0
		if share := (x - l.black) / (l.white - l.black); share > 0 {
			level = int(math.Round(min(share, 1) * top))
		}
		if deep {
			pix = append(pix, byte(level>>8))
		}
		pix = append(pix, byte(level))
		if channels == 3 && i%3 == 2 {
			pix = append(pix, opaque...)
		}
	}
	stride := len(pix) / bounds.Dy()
	switch {
	case channels == 1 && deep:
		return png.Encode(w, &image.Gray16{Pix: pix, Stride: stride, Rect: bounds})
	case channels == 1:
		return png.Encode(w, &image.Gray{Pix: pix, Stride: stride, Rect: bounds})
	case deep:
		return png.Encode(w, &image.NRGBA64{Pix: pix, Stride: stride, Rect: bounds})
	default:
		return png.Encode(w, &image.NRGBA{Pix: pix, Stride: stride, Rect: bounds})
	}
}
