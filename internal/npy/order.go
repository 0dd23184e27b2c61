package npy

import (
	"encoding/binary"
	"io"
	"math/bits"
	"runtime"
	"slices"
	"sync"
)

// ReadData fills data, a whole number of elements, from r, in little-endian form.
func (h Header) ReadData(r io.Reader, data []byte) error {
	if _, err := io.ReadFull(r, data); err != nil || !h.BigEndian {
		return err
	}
	size := h.ElementSize()
	if h.Code[0] == 'c' {
		size /= 2
	}
	swap(data, size)
	return nil
}

// swap reverses the bytes of each number of that size, a word at a time.
func swap(data []byte, size int) {
	const word, lowBytes = 8, 0x00ff00ff00ff00ff
	if size == 1 {
		return
	}
	for ; len(data) >= word; data = data[word:] {
		x := binary.LittleEndian.Uint64(data)
		if size == 2 {
			x = x&lowBytes<<8 | x>>8&lowBytes
		} else {
			x = bits.RotateLeft64(bits.ReverseBytes64(x), 8*size)
		}
		binary.LittleEndian.PutUint64(data, x)
	}
	for number := range slices.Chunk(data, size) {
		slices.Reverse(number)
	}
}

// FromFortran fills dst, in C order, from an array of that shape in Fortran order.
// read gives the next elements. The shape has at least one axis.
func FromFortran[T any](dst []T, shape []int, read func([]T) error) error {
	if len(dst) == 0 {
		return nil
	}
	// A column runs along the first axis. Moving a panel of them at once uses
	// whole cache lines on both sides.
	const panelElements, mostThreads = 1 << 20, 8
	rows := shape[0]
	columns := len(dst) / rows
	width := max(1, min(panelElements/rows, 1<<14, columns))
	height := min(rows, panelElements)
	// Each thread moves one panel while the next are read.
	type panel struct {
		data   []T
		places []int
	}
	idle := make(chan *panel, min(runtime.GOMAXPROCS(0), mostThreads)+1)
	for range cap(idle) {
		idle <- new(panel)
	}
	var moving sync.WaitGroup
	defer moving.Wait()
	for first := 0; first < columns; first += width {
		for top := 0; top < rows; top += height {
			p := <-idle
			n, count := min(height, rows-top), min(width, columns-first)
			p.data = slices.Grow(p.data[:0], n*count)[:n*count]
			if err := read(p.data); err != nil {
				return err
			}
			moving.Go(func() {
				p.places = p.places[:0]
				for c := range count {
					p.places = append(p.places, placeInRow(first+c, shape[1:]))
				}
				scatter(dst[top*columns:], columns, p.data, n, p.places)
				idle <- p
			})
		}
	}
	return nil
}

// scatter moves the columns of a panel to their places in rows of dst. It takes no
// more rows at once than a cache has ways, as their addresses may share one set.
func scatter[T any](dst []T, stride int, panel []T, rows int, places []int) {
	const band = 8
	for top := 0; top < rows; top += band {
		for c, place := range places {
			at := top*stride + place
			for _, x := range panel[c*rows+top : c*rows+min(top+band, rows)] {
				dst[at] = x
				at += stride
			}
		}
	}
}

// placeInRow turns an index in Fortran order into one in C order.
func placeInRow(index int, shape []int) (place int) {
	for _, axis := range shape {
		place, index = place*axis+index%axis, index/axis
	}
	return place
}
