package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/draw"
	_ "image/jpeg"
	"image/png"
	"io"
	"log"
	"net/http"
	"strconv"

	kf "github.com/kernflow/kernflow"
)

// Together these bound the server's memory.
const (
	maxBytes    = 32 << 20
	maxPixels   = 16 << 20
	maxRequests = 8
)

var errTooLarge = fmt.Errorf("want an image of at most %d bytes and %d pixels", maxBytes, maxPixels)

func newHandler(dev *kf.Device) http.Handler {
	blurrer, turns := newBlurrer(dev), make(chan struct{}, maxRequests)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /blur", func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			respond(w, r, blurrer)
		case <-r.Context().Done():
		}
	})
	return mux
}

func respond(w http.ResponseWriter, r *http.Request, b *blurrer) {
	radius, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("radius"), "4"))
	if err != nil || radius < 0 || radius > maxRadius {
		http.Error(w, fmt.Sprintf("want a radius from 0 to %d", maxRadius), http.StatusBadRequest)
		return
	}
	img, err := decode(r.Body)
	if errors.Is(err, errTooLarge) {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil {
		http.Error(w, "want a PNG or JPEG: "+err.Error(), http.StatusBadRequest)
		return
	}
	if err := b.blur(r.Context(), img, radius); err != nil {
		log.Print(err)
		http.Error(w, "the filter failed", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	if err := png.Encode(w, img); err != nil {
		log.Print(err)
	}
}

// decode reads the header first, as a small file can describe a huge image.
func decode(body io.Reader) (*image.RGBA, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if err != nil {
		return nil, err
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if len(data) > maxBytes || config.Width*config.Height > maxPixels {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, err
	}
	src, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if src.Bounds().Empty() {
		return nil, errors.New("the image is empty")
	}
	img := image.NewRGBA(src.Bounds())
	draw.Draw(img, img.Rect, src, src.Bounds().Min, draw.Src)
	return img, nil
}
