package job

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	kf "github.com/kernflow/kernflow"
)

// element is a type that a buffer can hold. It carries a name in a job file over to
// the library's type parameters.
type element struct {
	name string
	// code is the type in an .npy header, or "" if NumPy lacks it.
	code string
	// holds reports whether a number can be stored with no more than rounding.
	holds func(number any) bool
	alloc func(d *kf.Device, name string, n int) (memory, error)
}

func newElement[T any](name, code string, convert func(any) (T, bool), parts func([]float64, T) []float64) *element {
	holds := func(number any) bool {
		_, ok := convert(number)
		return ok
	}
	return &element{name, code, holds, func(d *kf.Device, label string, n int) (memory, error) {
		b, err := kf.Alloc[T](d, n)
		if err != nil {
			return nil, err
		}
		return &memoryOf[T]{d, b.Named(label), name, convert, parts}, nil
	}}
}

var (
	uint8Element  = integerElement[uint8]("uint8", "u1")
	uint16Element = integerElement[uint16]("uint16", "u2")

	elements = []*element{
		floatElement("float32", "f4", cast[float64, float32], cast[float32, float64]),
		floatElement("float64", "f8", cast[float64, float64], cast[float64, float64]),
		halfElement("float16", "f2", kf.NewFloat16), halfElement("bfloat16", "", kf.NewBFloat16),
		integerElement[int8]("int8", "i1"), integerElement[int16]("int16", "i2"),
		integerElement[int32]("int32", "i4"), integerElement[int64]("int64", "i8"),
		uint8Element, uint16Element, integerElement[uint32]("uint32", "u4"), integerElement[uint64]("uint64", "u8"),
		integerElement[uint8]("bool", "b1"),
		complexElement[complex64]("complex64", "c8"), complexElement[complex128]("complex128", "c16"),
	}

	errNoCode = errors.New(".npy has no bfloat16: convert it to float32 in a kernel")
)

func integerElement[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](name, code string) *element {
	convert := func(number any) (T, bool) {
		if x, ok := number.(float64); ok {
			number = integral(x)
		}
		switch x := number.(type) {
		case int:
			fits := int(T(x)) == x && (T(x) < 0) == (x < 0)
			return T(x), fits && (name != "bool" || x <= 1)
		case uint64:
			return T(x), uint64(T(x)) == x && T(x) > 0
		}
		return 0, false
	}
	return newElement(name, code, convert, func(s []float64, x T) []float64 { return append(s, float64(x)) })
}

func floatElement[T any](name, code string, narrow func(float64) T, widen func(T) float64) *element {
	convert := func(number any) (T, bool) {
		x, _ := toFloat(number)
		return narrow(x), math.IsInf(widen(narrow(x)), 0) == math.IsInf(x, 0)
	}
	return newElement(name, code, convert, func(s []float64, x T) []float64 { return append(s, widen(x)) })
}

func cast[From, To float32 | float64](x From) To { return To(x) }

func halfElement[T interface{ Float32() float32 }](name, code string, narrow func(float32) T) *element {
	widen := func(x T) float64 { return float64(x.Float32()) }
	return floatElement(name, code, func(x float64) T { return narrow(float32(x)) }, widen)
}

func complexElement[T complex64 | complex128](name, code string) *element {
	convert := func(number any) (T, bool) {
		x, _ := toFloat(number)
		z := T(complex(x, 0))
		return z, math.IsInf(real(complex128(z)), 0) == math.IsInf(x, 0)
	}
	return newElement(name, code, convert, func(s []float64, x T) []float64 {
		return append(s, real(complex128(x)), imag(complex128(x)))
	})
}

func findElement(match func(*element) bool) *element {
	if i := slices.IndexFunc(elements, match); i >= 0 {
		return elements[i]
	}
	return nil
}

func elementNames() string {
	var names []string
	for _, e := range elements {
		names = append(names, e.name)
	}
	return strings.Join(names, ", ")
}

func isFloat(typeName string) bool   { return strings.Contains(typeName, "float") }
func isComplex(typeName string) bool { return strings.HasPrefix(typeName, "complex") }

// fillValue returns a number that elements of type e can hold, or 0 for no formula.
func (s *scope) fillValue(f *formula, e *element) any {
	if f == nil {
		return 0
	}
	number := s.number(f)
	if !e.holds(number) {
		s.fail(f.line, "%v does not fit in a buffer of %s", number, e.name)
	}
	return number
}

// bytesOf returns the memory of data, which is little-endian wherever kernflow runs.
func bytesOf[T any](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*sizeOf[T]())
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }
