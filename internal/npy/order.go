package npy

import (
	"encoding/binary"
	"io"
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
	from, to := binary.BigEndian, binary.LittleEndian
	for ; len(data) > 0; data = data[size:] {
		switch size {
		case 2:
			to.PutUint16(data, from.Uint16(data))
		case 4:
			to.PutUint32(data, from.Uint32(data))
		case 8:
			to.PutUint64(data, from.Uint64(data))
		}
	}
	return nil
}

// FromFortran fills dst, in C order, from an array of that shape in Fortran order.
// read gives the next elements. The shape has at least one axis.
func FromFortran[T any](dst []T, shape []int, read func([]T) error) error {
	if len(dst) == 0 {
		return nil
	}
	// A column runs along the first axis. Moving a panel of them at once uses
	// whole cache lines on both sides.
	const panelElements, panelColumns = 1 << 20, 256
	rows := shape[0]
	columns := len(dst) / rows
	width, height := max(1, min(panelColumns, panelElements/rows, columns)), min(rows, panelElements)
	panel, places := make([]T, width*height), make([]int, 0, width)
	for first := 0; first < columns; first += width {
		places = places[:0]
		for c := first; c < min(first+width, columns); c++ {
			places = append(places, placeInRow(c, shape[1:]))
		}
		for top := 0; top < rows; top += height {
			n := min(height, rows-top)
			if err := read(panel[:n*len(places)]); err != nil {
				return err
			}
			scatter(dst[top*columns:], columns, panel, n, places)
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
