package random

import (
	"context"
	"io"
	"reflect"

	kf "github.com/kernflow/kernflow"
)

// An element is a type of element. It hides the type parameter of the API:
// memory is a kf.Memory[T], and data a []T.
type element interface {
	// value turns random bits into a T that keeps every kernel finite and exact.
	value(bits uint32) any
	data(n int, bits func() uint32) reflect.Value
	// mismatch returns the first index at which the data differ, or -1.
	mismatch(got, want any) int
	buffer(dev *kf.Device, data any) (io.Closer, error)
	read(ctx context.Context, buffer any) (reflect.Value, error)
	slice(buffer any, lo, hi int) any
	temp(n int) any
	copy(dst, src any) kf.Op
	fill(dst any, bits uint32) kf.Op
	scalarVar(name string) anyVar
	bufferVar(name string) anyVar
}

type typed[T comparable] struct{ from func(bits uint32) T }

var (
	words      element = &typed[uint32]{func(b uint32) uint32 { return b }}
	conditions element = &typed[int32]{func(b uint32) int32 { return int32(b % 7) }}
	singles    element = &typed[float32]{func(b uint32) float32 { return float32(b%1000) / 7 }}
	doubles    element = &typed[float64]{func(b uint32) float64 { return float64(b%1000) / 7 }}
	halves     element = &typed[kf.Float16]{func(b uint32) kf.Float16 { return kf.NewFloat16(float32(b%1000) / 7) }}

	elementsByCType = map[string]element{
		"uint32_t": words, "int": conditions, "float": singles, "double": doubles, "half": halves,
	}
)

func (e *typed[T]) value(bits uint32) any { return e.from(bits) }

func (e *typed[T]) data(n int, bits func() uint32) reflect.Value {
	data := make([]T, n)
	for i := range data {
		data[i] = e.from(bits())
	}
	return reflect.ValueOf(data)
}

// mismatch compares bits with ==, as no program makes a NaN or a negative zero.
func (*typed[T]) mismatch(got, want any) int {
	g := got.([]T)
	for i, w := range want.([]T) {
		if g[i] != w {
			return i
		}
	}
	return -1
}

func (*typed[T]) buffer(dev *kf.Device, data any) (io.Closer, error) {
	return kf.FromSlice(dev, data.([]T))
}

func (*typed[T]) read(ctx context.Context, buffer any) (reflect.Value, error) {
	data, err := buffer.(*kf.Buffer[T]).Read(ctx)
	return reflect.ValueOf(data), err
}

func (*typed[T]) slice(buffer any, lo, hi int) any { return buffer.(*kf.Buffer[T]).Slice(lo, hi) }

func (*typed[T]) temp(n int) any { return kf.Temp[T](n) }

func (*typed[T]) copy(dst, src any) kf.Op { return kf.Copy(dst.(kf.Memory[T]), src.(kf.Memory[T])) }

func (e *typed[T]) fill(dst any, bits uint32) kf.Op { return kf.Fill(dst.(kf.Memory[T]), e.from(bits)) }

func (e *typed[T]) scalarVar(name string) anyVar { return erase(kf.NewVar(name, e.from(0))) }

func (*typed[T]) bufferVar(name string) anyVar { return erase(kf.NewBufferVar[T](name, nil)) }

// An anyVar is a Var or a BufferVar of any type.
type anyVar struct {
	argument any
	set      func(value any)
	get      func(*kf.Scope) any
	is       func(value any) kf.Binding
}

func erase[T any](v interface {
	Set(T)
	Get(*kf.Scope) T
	Is(T) kf.Binding
},
) anyVar {
	return anyVar{
		argument: v,
		set:      func(value any) { v.Set(value.(T)) },
		get:      func(s *kf.Scope) any { return v.Get(s) },
		is:       func(value any) kf.Binding { return v.Is(value.(T)) },
	}
}
