package kernflow

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/x448/float16"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// Float16 is an IEEE 754 half-precision number: half in a For kernel.
type Float16 struct{ bits uint16 }

// NewFloat16 rounds x to the nearest Float16.
func NewFloat16(x float32) Float16 { return Float16{float16.Fromfloat32(x).Bits()} }

// Float32 returns h exactly.
func (h Float16) Float32() float32 { return float16.Frombits(h.bits).Float32() }

// String formats h as a float32.
func (h Float16) String() string { return fmt.Sprint(h.Float32()) }

// BFloat16 is a float32 with 8 bits of precision: __nv_bfloat16 in CUDA.
type BFloat16 struct{ bits uint16 }

// NewBFloat16 rounds x to the nearest BFloat16.
func NewBFloat16(x float32) BFloat16 { return BFloat16{op.BFloat16Bits(x)} }

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.bits) << 16) }

// String formats h as a float32.
func (h BFloat16) String() string { return fmt.Sprint(h.Float32()) }

// typeOf returns the type that a device sees for t.
func typeOf(t reflect.Type) (op.Type, error) {
	class := op.Struct
	switch kind := t.Kind(); {
	case !plain(t) || t.Size() == 0 || t.Size() > math.MaxInt32:
		const advice = "use a number, or an array or struct of numbers"
		return op.Uint8, fmt.Errorf("%w: a device cannot hold a %v: %s", ErrUnsupported, t, advice)
	case t == reflect.TypeFor[BFloat16]():
		class = op.BFloat
	case t == reflect.TypeFor[Float16]() || kind == reflect.Float32 || kind == reflect.Float64:
		class = op.Float
	case kind >= reflect.Int && kind <= reflect.Int64:
		class = op.Int
	case kind <= reflect.Uintptr:
		class = op.Uint
	}
	return op.Type{Class: class, Size: int32(t.Size())}, nil
}

// plain reports whether t is made of numbers alone.
func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	default:
		return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Complex128
	}
}

// setScalar makes the zero value v stand for x, unless x cannot be the argument of a kernel.
// Every launch calls it, and filling v in place is measurably faster than copying it there.
func setScalar(v *op.Value, x any) {
	switch x := x.(type) {
	case nil:
	case int:
		v.Kind, v.Type, v.Bits = op.NumberValue, op.Int64, uint64(x)
	case int32:
		v.Kind, v.Type, v.Bits = op.NumberValue, op.Int32, uint64(uint32(x))
	case float32:
		v.Kind, v.Type, v.Bits = op.NumberValue, op.Float32, uint64(math.Float32bits(x))
	case float64:
		v.Kind, v.Type, v.Bits = op.NumberValue, op.Float64, math.Float64bits(x)
	default:
		t, err := typeOf(reflect.TypeOf(x))
		if err != nil {
			return
		}
		held := reflect.New(reflect.TypeOf(x))
		held.Elem().Set(reflect.ValueOf(x))
		bytes := unsafe.Slice((*byte)(held.UnsafePointer()), t.Size)
		if t.Class == op.Struct {
			v.Kind, v.Type, v.Data = op.StructValue, t, string(bytes)
			return
		}
		v.Kind, v.Type = op.NumberValue, t
		for i, b := range bytes {
			v.Bits |= uint64(b) << (8 * i)
		}
	}
}

func sliceOf[T any](data []T) *lower.Slice {
	var element T
	return sliceAt(unsafe.Pointer(unsafe.SliceData(data)), len(data)*int(unsafe.Sizeof(element)))
}

// goMemory returns the memory of a Go slice or of what a pointer points to, or nil.
func goMemory(x any) *lower.Slice {
	switch v := reflect.ValueOf(x); {
	case v.Kind() == reflect.Slice && !listsArguments(v.Type()):
		return sliceAt(v.UnsafePointer(), v.Len()*int(v.Type().Elem().Size()))
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return sliceAt(v.UnsafePointer(), int(v.Type().Elem().Size()))
	default:
		return nil
	}
}

// listsArguments reports whether a slice is surely meant as its elements, not as memory.
func listsArguments(slice reflect.Type) bool {
	return slice == reflect.TypeFor[[]any]() || slice.Elem().Implements(reflect.TypeFor[argument]())
}

// sliceAt relies on p having escaped to the heap, where Go never moves it.
func sliceAt(p unsafe.Pointer, bytes int) *lower.Slice {
	return &lower.Slice{Bytes: unsafe.Slice((*byte)(p), bytes), Address: int64(uintptr(p))}
}

func elementsOf[T any](bytes []byte, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), n)
}
