package job

import (
	"context"
	"io"
	"slices"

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
	device   *kf.Device
	buffer   *kf.Buffer[T]
	typeName string
	convert  func(number any) (T, bool)
	// parts appends a value as one number, or as two if it is complex.
	parts func([]float64, T) []float64
}

func (m *memoryOf[T]) argument() any { return m.buffer }
func (m *memoryOf[T]) close()        { m.buffer.Close() }

func (m *memoryOf[T]) slice(lo, hi int) memory {
	return &memoryOf[T]{m.device, m.buffer.Slice(lo, hi), m.typeName, m.convert, m.parts}
}

func (m *memoryOf[T]) fill(number any) kf.Op {
	value, _ := m.convert(number)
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
			part[i], _ = m.convert(next())
		}
		return nil
	})
}

// Data moves through a few chunks of host memory in turn, so that the file and the
// device work at the same time.
const chunkBytes, chunksInFlight = 4 << 20, 3

type chunk[T any] struct {
	data []T
	view *kf.Buffer[T]
	// moving is the transfer between data and view, or nil if there is none.
	moving *kf.Future
}

// inChunks covers the buffer with calls of start, which returns the transfer of one
// chunk. It calls end for each, in order, once that transfer is done.
func (m *memoryOf[T]) inChunks(ctx context.Context, start func(*chunk[T]) (kf.Op, error), end func([]T) error) error {
	var ring [chunksInFlight]chunk[T]
	n, perChunk := m.buffer.Len(), chunkBytes/sizeOf[T]()
	// The extra rounds only finish the last chunks.
	for i := range (n+perChunk-1)/perChunk + len(ring) {
		c := &ring[i%len(ring)]
		if c.moving != nil {
			if err := c.moving.Wait(ctx); err != nil {
				return err
			} else if err := end(c.data); err != nil {
				return err
			}
			c.moving = nil
		}
		lo, hi := i*perChunk, min((i+1)*perChunk, n)
		if lo >= n {
			continue
		}
		c.data = slices.Grow(c.data[:0], hi-lo)[:hi-lo]
		c.view = m.buffer.Slice(lo, hi)
		transfer, err := start(c)
		if err != nil {
			return err
		}
		c.moving = m.device.Do(transfer)
	}
	return nil
}

func (m *memoryOf[T]) upload(ctx context.Context, read func([]T) error) error {
	start := func(c *chunk[T]) (kf.Op, error) { return kf.Upload(c.view, c.data), read(c.data) }
	return m.inChunks(ctx, start, func([]T) error { return nil })
}

func (m *memoryOf[T]) writeRaw(ctx context.Context, w io.Writer) error {
	if g, ok := w.(interface{ Grow(n int) }); ok {
		g.Grow(m.buffer.Len() * sizeOf[T]())
	}
	start := func(c *chunk[T]) (kf.Op, error) { return kf.Download(c.data, c.view), nil }
	return m.inChunks(ctx, start, func(part []T) error {
		_, err := w.Write(bytesOf(part))
		return err
	})
}

func (m *memoryOf[T]) array(ctx context.Context, shape []int) (*Array, error) {
	data, err := m.buffer.Read(ctx)
	if err != nil {
		return nil, err
	}
	return &Array{Type: m.typeName, Shape: shape, Data: data, bytes: bytesOf(data), floats: func() []float64 {
		floats := make([]float64, 0, len(data))
		for _, x := range data {
			floats = m.parts(floats, x)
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
