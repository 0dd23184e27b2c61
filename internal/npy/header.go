// Package npy reads and writes the headers of NumPy's .npy files, and puts their
// data in C order and little-endian form.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const (
	magic = "\x93NUMPY"
	// maxHeader is far more than an array of numbers needs.
	maxHeader = 1 << 20
	// MaxAxes is NumPy's own limit.
	MaxAxes = 64
	// MaxElements keeps every size in bytes well within an int64.
	MaxElements = 1 << 48
)

// Header describes an array.
type Header struct {
	// Code is the kind and size of an element, such as "f4".
	Code               string
	BigEndian, Fortran bool
	Shape              []int
}

// Count returns the number of elements in a shape, unless that is past MaxElements.
func Count(shape []int) (int, error) {
	n := 1.0
	for _, axis := range shape {
		n *= float64(axis)
	}
	if !(n <= MaxElements) || len(shape) > MaxAxes {
		return 0, fmt.Errorf("the shape %v is too large", shape)
	}
	return int(n), nil
}

// ElementSize returns the bytes in one element.
func (h Header) ElementSize() int {
	size, _ := strconv.Atoi(h.Code[1:])
	return size
}

// ReadHeader reads up to the data of a file of size bytes, and checks that the
// rest of the file is as long as the header says.
func ReadHeader(r io.Reader, size int64) (Header, error) {
	rest := &io.LimitedReader{R: r, N: size}
	text, err := readDictionary(rest)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Header{}, errors.New("it is cut off in its header")
	} else if err != nil {
		return Header{}, err
	}
	h, err := parseDictionary(text)
	if err != nil {
		return h, err
	}
	n, err := Count(h.Shape)
	want := int64(n) * int64(h.ElementSize())
	switch {
	case err != nil:
		return h, err
	case rest.N < want:
		return h, fmt.Errorf("it is cut off: the shape %v needs %d bytes of data, and it has %d", h.Shape, want, rest.N)
	case rest.N > want:
		return h, fmt.Errorf("it has %d bytes after its array: save one array to a file", rest.N-want)
	}
	return h, nil
}

func readDictionary(r io.Reader) (string, error) {
	var start [len(magic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return "", err
	}
	major := start[len(magic)]
	width := 4 // The bytes in the header's length.
	switch {
	case string(start[:2]) == "PK":
		return "", errors.New("it is an .npz archive: write one array with numpy.save")
	case string(start[:len(magic)]) != magic:
		return "", errors.New("it is not an .npy file")
	case major < 1 || major > 3:
		return "", fmt.Errorf("it has .npy format version %d, and 1 to 3 are known", major)
	case major == 1:
		width = 2
	}
	var field [4]byte
	if _, err := io.ReadFull(r, field[:width]); err != nil {
		return "", err
	}
	length := binary.LittleEndian.Uint32(field[:])
	if length > maxHeader {
		return "", fmt.Errorf("its header claims %d bytes, and the limit is %d", length, maxHeader)
	}
	text := make([]byte, length)
	_, err := io.ReadFull(r, text)
	return string(text), err
}

var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:\[|['"]([<>|=]?)([^'"]*)['"])`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
	numberCode = regexp.MustCompile(`^(b1|[iu][1248]|f[248]|c8|c16)$`)
)

func parseDictionary(text string) (Header, error) {
	descr := descrEntry.FindStringSubmatch(text)
	order := orderEntry.FindStringSubmatch(text)
	shape := shapeEntry.FindStringSubmatch(text)
	switch {
	case descr == nil || order == nil || shape == nil:
		return Header{}, errors.New("its header is damaged: it lacks descr, fortran_order or shape")
	case descr[2] == "":
		return Header{}, errors.New("it holds records: save each field as an array of numbers")
	case descr[2][0] == 'O':
		return Header{}, errors.New("it holds pickled Python objects, which are never read: save an array of numbers")
	case !numberCode.MatchString(descr[2]):
		return Header{}, fmt.Errorf("it holds elements of type %q, which no device has: convert them with astype",
			descr[2])
	}
	h := Header{Code: descr[2], BigEndian: descr[1] == ">", Fortran: order[1] == "True"}
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		// Python 2 wrote an L after a long integer.
		axis, err := strconv.Atoi(strings.TrimSuffix(field, "L"))
		if err != nil || axis < 0 {
			return h, fmt.Errorf("its header has an axis of length %.30s", field)
		}
		h.Shape = append(h.Shape, axis)
	}
	return h, nil
}

// WriteHeader writes the header of a little-endian array in C order.
func WriteHeader(w io.Writer, code string, shape []int) error {
	const preamble, alignment = len(magic) + 4, 64
	order := "<"
	if code[1:] == "1" {
		order = "|"
	}
	axes := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		axes += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, axes)
	text += strings.Repeat(" ", alignment-1-(preamble+len(text))%alignment) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text)))
	_, err := w.Write(append(header, text...))
	return err
}
