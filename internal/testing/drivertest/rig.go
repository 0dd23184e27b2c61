// Package drivertest holds the tests that every back end passes, and helpers for
// a back end's own tests.
package drivertest

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Main is the TestMain of a back end's tests.
func Main(m *testing.M) { testenv.Main(m) }

// Rig is an open device with one queue. Its methods end the test on any error,
// and what they make is released when the test ends.
type Rig struct {
	testing.TB
	Device driver.Context
	Queue  driver.Queue
}

// Open opens a device with no cache.
func Open(t testing.TB, backend driver.Backend, index int) *Rig {
	t.Helper()
	r := &Rig{TB: t}
	var err error
	r.Device, err = backend.Open(index, func(p *op.Program, load func(*toolchain.Binary) error) error {
		b, err := r.Compile(p)
		if err != nil {
			return err
		}
		return load(b)
	})
	r.Must(err)
	t.Cleanup(func() { r.Must(r.Device.Close()) })
	r.Queue = r.NewQueue()
	return r
}

// Must ends the test if err is not nil.
func (r *Rig) Must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

// NewQueue returns a further queue.
func (r *Rig) NewQueue() driver.Queue {
	q, err := r.Device.NewQueue()
	r.Must(err)
	r.Cleanup(func() { r.Must(q.Close()) })
	return q
}

// Compile runs the device's compiler, and returns its error.
func (r *Rig) Compile(p *op.Program, kernels ...string) (*toolchain.Binary, error) {
	c, err := r.Device.Compiler()
	if err != nil {
		return nil, err
	}
	return c.Compile(p, kernels)
}

// Load loads a binary.
func (r *Rig) Load(b *toolchain.Binary) driver.Module {
	m, err := r.Device.Load(b)
	r.Must(err)
	r.Cleanup(m.Close)
	return m
}

// Kernel is a function with its signature.
type Kernel struct {
	Function  driver.Function
	Signature op.Signature
}

// Kernel finds a kernel in a module.
func (r *Rig) Kernel(m driver.Module, sig op.Signature) Kernel {
	f, err := m.Function(&sig)
	r.Must(err)
	return Kernel{f, sig}
}

// Launch returns a launch along one axis. An argument is a driver.Memory, or a
// value of fixed size; that of local memory is its size as an int64.
func (k Kernel) Launch(blocks, threads int, args ...any) *driver.Launch {
	l := &driver.Launch{
		Function: k.Function,
		Blocks:   [3]uint32{uint32(blocks), 1, 1},
		Threads:  [3]uint32{uint32(threads), 1, 1},
		Params:   make([]byte, (k.Signature.ParamBytes+15)&^15),
	}
	for i, arg := range args {
		p := k.Signature.Params[i]
		if m, ok := arg.(driver.Memory); ok {
			m.Written = !p.Const
			l.Memory, arg = append(l.Memory, m), uint64(m.Base)+uint64(m.Off)
		}
		if _, err := binary.Encode(l.Params[p.Offset:], binary.NativeEndian, arg); err != nil {
			panic(fmt.Sprintf("argument %d of %s: %v", i, k.Signature.Name, err))
		}
	}
	return l
}

// Alloc returns memory with any content.
func (r *Rig) Alloc(bytes int64) driver.Memory {
	base, err := r.Device.Alloc(bytes)
	r.Must(err)
	r.Cleanup(func() { r.Device.Free(base, bytes) })
	return driver.Memory{Pointer: driver.Pointer{Base: base}, Len: bytes}
}

// Put returns memory that holds words.
func (r *Rig) Put(words []uint32) driver.Memory {
	data, err := binary.Append(nil, binary.NativeEndian, words)
	r.Must(err)
	m := r.Alloc(int64(len(data)))
	r.Must(r.Device.Write(m.Pointer, data))
	return m
}

// Get returns the words in m once the queue's commands have run.
func (r *Rig) Get(m driver.Memory) []uint32 {
	data, words := make([]byte, m.Len), make([]uint32, m.Len/4)
	r.Must(r.Queue.Download(data, m.Pointer))
	_, err := binary.Decode(data, binary.NativeEndian, words)
	r.Must(err)
	return words
}

// Slice returns words lo to hi-1 of m.
func Slice(m driver.Memory, lo, hi int) driver.Memory {
	m.Off, m.Len = m.Off+4*int64(lo), 4*int64(hi-lo)
	return m
}

// Finish waits for q.
func Finish(q driver.Queue) error {
	fence, err := q.Mark()
	if err != nil {
		return err
	}
	return fence.Wait()
}

// Equal fails the test at the first place where got and want differ.
func Equal[T comparable](t testing.TB, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d elements, want %d", len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("element %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
}
