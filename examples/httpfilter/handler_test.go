package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func handler(t *testing.T) http.Handler {
	dev, err := kf.Open(t.Context(), "cpu", kf.WithCacheDir(t.TempDir()))
	testenv.Need(t, "cpu", err)
	t.Cleanup(func() { _ = dev.Close() })
	return newHandler(dev)
}

func post(t *testing.T, h http.Handler, target string, body []byte) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, target, bytes.NewReader(body)))
	return response
}

func encode(t *testing.T, img image.Image) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, img); err != nil {
		t.Error(err)
	}
	return data.Bytes()
}

func mean(img *image.Gray, cx, cy, radius int) color.Gray {
	total, area := 0, 0
	for y := cy - radius; y <= cy+radius; y++ {
		for x := cx - radius; x <= cx+radius; x++ {
			total += int(img.GrayAt(min(max(x, 0), img.Rect.Dx()-1), min(max(y, 0), img.Rect.Dy()-1)).Y)
			area++
		}
	}
	return color.Gray{Y: uint8((total + area/2) / area)}
}

func TestEachRequestGetsItsOwnImage(t *testing.T) {
	h := handler(t)
	var requests sync.WaitGroup
	for id := range 20 {
		requests.Go(func() {
			img, radius := image.NewGray(image.Rect(0, 0, 1+3*id, 20-id)), id%5
			_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(img.Pix)
			response := post(t, h, fmt.Sprint("/blur?radius=", radius), encode(t, img))
			got, err := png.Decode(response.Body)
			if err != nil || got.Bounds() != img.Rect {
				t.Errorf("request %d: status %d, %v", id, response.Code, err)
				return
			}
			for i := range img.Pix {
				x, y := i%img.Stride, i/img.Stride
				if want := color.RGBAModel.Convert(mean(img, x, y, radius)); got.At(x, y) != want {
					t.Errorf("request %d: pixel %d,%d is %v, want %v", id, x, y, got.At(x, y), want)
					return
				}
			}
		})
	}
	requests.Wait()
}

func TestBadRequestsAreRefused(t *testing.T) {
	h, small := handler(t), encode(t, image.NewGray(image.Rect(0, 0, 2, 2)))
	for name, c := range map[string]struct {
		target string
		body   []byte
		status int
	}{
		"a large radius":  {"/blur?radius=101", small, http.StatusBadRequest},
		"no image":        {"/blur", []byte("hello"), http.StatusBadRequest},
		"half an image":   {"/blur", small[:len(small)-20], http.StatusBadRequest},
		"too many bytes":  {"/blur", make([]byte, maxBytes+1), http.StatusRequestEntityTooLarge},
		"too many pixels": {"/blur", encode(t, image.NewPaletted(image.Rect(0, 0, 4097, 4096), color.Palette{color.Black})), http.StatusRequestEntityTooLarge},
	} {
		if response := post(t, h, c.target, c.body); response.Code != c.status {
			t.Errorf("%s: got %d %s, want %d", name, response.Code, response.Body, c.status)
		}
	}
}
