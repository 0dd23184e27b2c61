package job_test

import (
	"bytes"
	"image"
	"image/color"
	"image/color/palette"
	"image/draw"
	"image/png"
	"testing"
)

func encode(t *testing.T, picture draw.Image, colours ...color.Color) string {
	for x, c := range colours {
		picture.Set(x, 0, c)
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

var threePixels = image.Rect(0, 0, 3, 1)

func TestGreyLoadsAlikeFromEveryKindOfPNG(t *testing.T) {
	d := open(t, "cpu")
	for _, picture := range []draw.Image{
		image.NewGray(threePixels), image.NewGray16(threePixels), image.NewNRGBA(threePixels),
		image.NewRGBA64(threePixels), image.NewPaletted(threePixels, palette.WebSafe),
	} {
		got := results(t, d, must(parse(`buffers:
  bytes: {load: p.png, type: uint8}
  floats: {load: p.png, type: float64, range: [5, 0], shape: [1, 3]}`, "p.png", encode(t, picture, color.Black, color.Gray{51}, color.White))))
		holds(t, got["bytes"], 0, 51, 255)
		holds(t, got["floats"], 5, 4, 0)
	}
}

func TestPicturesSurviveSaving(t *testing.T) {
	d := open(t, "cpu")
	file := encode(t, image.NewNRGBA(threePixels), color.NRGBA{1, 2, 3, 0}, color.NRGBA{200, 100, 50, 7}, color.White)
	for options, want := range map[string][]float64{
		"channels: 4": {1, 2, 3, 0, 200, 100, 50, 7, 255, 255, 255, 255},
		"channels: 3, type: float32, range: [0, 255]": {1, 2, 3, 200, 100, 50, 255, 255, 255},
		"channels: 3, type: uint16":                   {257, 514, 771, 51400, 25700, 12850, 65535, 65535, 65535},
		"channels: 1":                                 {2, 124, 255},
	} {
		text := "buffers: {x: {load: p.png, save: p.png, " + options + "}}"
		saved := must(outputs(t, d, must(parse(text, "p.png", file))))["p.png"]
		holds(t, results(t, d, must(parse(text, "p.png", saved.String())))["x"], want...)
	}
}

func TestSavingClamps(t *testing.T) {
	j := must(parse(`
buffers: {x: {type: float32, shape: [1, 4], fill: 0.5, save: x.png}}
steps: [{fill: "x[0:1]", value: -3}, {fill: "x[1:2]", value: .inf}, {fill: "x[2:3]", value: .nan}]`))
	got := must(png.Decode(must(outputs(t, open(t, "cpu"), j))["x.png"])).(*image.Gray).Pix
	if !bytes.Equal(got, []byte{0, 255, 0, 128}) {
		t.Errorf("got %v", got)
	}
}
