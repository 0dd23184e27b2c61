package job

import (
	"context"
	"io"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/npy"
)

// memory is a buffer on a device, or a view of one, of any element type.
type memory interface {
	// argument returns the *kf.Buffer.
	argument() any
	slice(lo, hi int) memory
	fill(number any) kf.Op
	// copyFrom takes memory of the same type.
	copyFrom(src memory) kf.Op
	readNPY(ctx context.Context, h npy.Header, r io.Reader) error
	// readNumbers asks next for each element in turn.
	readNumbers(ctx context.Context, next func() float64) error
	writeRaw(ctx context.Context, w io.Writer) error
	array(ctx context.Context, shape []int) (*Array, error)
	close()
}

type memoryOf[T any] struct {
	element *elementOf[T]
	device  *kf.Device
	buffer  *kf.Buffer[T]
}

func (m *memoryOf[T]) argument() any { return m.buffer }
func (m *memoryOf[T]) close()        { m.buffer.Close() }

func (m *memoryOf[T]) slice(lo, hi int) memory {
	return &memoryOf[T]{m.element, m.device, m.buffer.Slice(lo, hi)}
}

func (m *memoryOf[T]) fill(number any) kf.Op {
	value, _ := m.element.convert(number)
	return kf.Fill(m.buffer, value)
}

func (m *memoryOf[T]) copyFrom(src memory) kf.Op {
	return kf.Copy(m.buffer, src.(*memoryOf[T]).buffer)
}

func (m *memoryOf[T]) readNPY(ctx context.Context, h npy.Header, r io.Reader) error {
	read := func(part []T) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return h.ReadData(r, bytesOf(part))
	}
	if !h.Fortran || len(h.Shape) < 2 {
		return m.upload(ctx, read)
	}
	// A Go slice would fault in page by page, and stay until the next collection.
	all, err := kf.AllocHost[T](m.device, m.buffer.Len())
	if err != nil {
		return err
	}
	defer all.Close()
	if err := npy.FromFortran(all.Data(), h.Shape, read); err != nil {
		return err
	}
	return m.device.Do(kf.Upload(m.buffer, all.Data())).Wait(ctx)
}

func (m *memoryOf[T]) readNumbers(ctx context.Context, next func() float64) error {
	return m.upload(ctx, func(part []T) error {
		for i := range part {
			part[i], _ = m.element.convert(next())
		}
		return nil
	})
}

// Data moves through a few chunks of host memory in turn, so that the file and the
// device work at the same time.
const chunkBytes, chunksInFlight = 4 << 20, 3

type chunk[T any] struct {
	data []T
	// moving is nil until the chunk is first used.
	moving *kf.Future
}

// inChunks covers the buffer with calls of start, which returns the transfer of one
// part. It calls end for each part, in order, once that transfer is done.
func (m *memoryOf[T]) inChunks(ctx context.Context, start func(part []T, view *kf.Buffer[T]) (kf.Op, error), end func(part []T) error) error {
	var ring [chunksInFlight]chunk[T]
	n, step := m.buffer.Len(), chunkBytes/sizeOf[T]()
	for i := range (n+step-1)/step + len(ring) {
		c, lo := &ring[i%len(ring)], i*step
		if c.moving != nil {
			if err := c.moving.Wait(ctx); err != nil {
				return err
			} else if err := end(c.data); err != nil {
				return err
			}
		}
		if c.moving = nil; lo >= n {
			continue
		}
		hi := min(lo+step, n)
		if c.data == nil {
			c.data = make([]T, hi-lo)
		}
		c.data = c.data[:hi-lo]
		transfer, err := start(c.data, m.buffer.Slice(lo, hi))
		if err != nil {
			return err
		}
		c.moving = m.device.Do(transfer)
	}
	return nil
}

func (m *memoryOf[T]) upload(ctx context.Context, read func([]T) error) error {
	return m.inChunks(ctx,
		func(part []T, view *kf.Buffer[T]) (kf.Op, error) { return kf.Upload(view, part), read(part) },
		func([]T) error { return nil })
}

func (m *memoryOf[T]) writeRaw(ctx context.Context, w io.Writer) error {
	if g, ok := w.(interface{ Grow(n int) }); ok {
		g.Grow(m.buffer.Len() * sizeOf[T]())
	}
	return m.inChunks(ctx,
		func(part []T, view *kf.Buffer[T]) (kf.Op, error) { return kf.Download(part, view), nil },
		func(part []T) error {
			_, err := w.Write(bytesOf(part))
			return err
		})
}

func (m *memoryOf[T]) array(ctx context.Context, shape []int) (*Array, error) {
	data, err := m.buffer.Read(ctx)
	if err != nil {
		return nil, err
	}
	return &Array{Type: m.element.name(), Shape: shape, Data: data, bytes: bytesOf(data), floats: func() []float64 {
		floats := make([]float64, 0, len(data))
		for _, x := range data {
			floats = m.element.parts(floats, x)
		}
		return floats
	}}, nil
}

// Array is a copy of a buffer in host memory.
type Array struct {
	// Type is as in a job file, such as "float32".
	Type  string
	Shape []int
	// Data is a slice of that type in C order. A bool is a uint8.
	Data any

	bytes  []byte
	floats func() []float64
}

// Bytes returns the memory of Data.
func (a *Array) Bytes() []byte { return a.bytes }

// Floats returns Data as numbers, with two for each complex element.
func (a *Array) Floats() []float64 { return a.floats() }

// Exact reports whether the elements are integers or bools.
func (a *Array) Exact() bool { return !isFloat(a.Type) && !isComplex(a.Type) }
