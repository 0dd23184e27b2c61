package device

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// memory names a device's allocations, and pools the freed ones by size.
type memory struct {
	device driver.Context
	// guard is the size of the zone on each side of a buffer.
	guard int64
	// The pool holds at most maxPooled bytes, and all blocks at most limit.
	maxPooled, limit int64
	// flushing makes a flush wait for the blocks that another has taken out.
	flushing sync.Mutex

	mu      sync.RWMutex
	last    op.BufferID
	buffers map[op.BufferID]buffer
	pool    map[int64][]uintptr
	// held counts every block that the device has given, and pooled the idle ones.
	held, pooled int64
}

type buffer struct {
	driver.Pointer
	bytes int64
	// block is the size of the allocation, or 0 if the memory is a module's.
	block int64
}

// guardBytes and guardPattern make a guard zone.
const guardBytes, guardPattern = 4096, 0xa5

func newMemory(device driver.Context, cfg Config) *memory {
	total := device.Info().Memory
	m := &memory{
		device: device, maxPooled: total / 8, limit: math.MaxInt64,
		buffers: map[op.BufferID]buffer{}, pool: map[int64][]uintptr{},
	}
	if cfg.Checks {
		m.guard = guardBytes
	}
	if cfg.MaxBytes != nil {
		m.limit = cfg.MaxBytes(total)
	}
	return m
}

// blockSize rounds up by at most an eighth, and by at most 2 MiB.
func blockSize(bytes int64) int64 {
	step := int64(1) << min(max(bits.Len64(uint64(bytes))-4, 8), 21)
	return (max(bytes, 1) + step - 1) &^ (step - 1)
}

func (m *memory) alloc(size int64) (op.BufferID, error) {
	if total := m.device.Info().Memory; size < 0 || size > total {
		return 0, fmt.Errorf("%w: %d bytes were asked for, and the device has %d in all",
			op.ErrOutOfMemory, size, total)
	}
	// Rounding up alone must not take a block past the limit.
	need := size + 2*m.guard
	b := buffer{Pointer: driver.Pointer{Off: m.guard}, bytes: size, block: min(blockSize(need), max(need, m.limit))}
	var err error
	if b.Base, err = m.take(b.block); err != nil {
		return 0, err
	}
	id := m.add(b)
	if m.guard > 0 {
		zone := bytes.Repeat([]byte{guardPattern}, int(m.guard))
		before, after := driver.Pointer{Base: b.Base}, driver.Pointer{Base: b.Base, Off: m.guard + size}
		if err := errors.Join(m.device.Write(before, zone), m.device.Write(after, zone)); err != nil {
			m.free(id)
			return 0, err
		}
	}
	return id, nil
}

// allocScratch is alloc for work that has not started.
func (m *memory) allocScratch(size int64) (op.BufferID, error) {
	id, err := m.alloc(size)
	if errors.Is(err, op.ErrOutOfMemory) {
		err = fmt.Errorf("%w: %w", err, op.ErrNoScratch)
	}
	return id, err
}

func (m *memory) take(block int64) (uintptr, error) {
	m.mu.Lock()
	if free := m.pool[block]; len(free) > 0 {
		defer m.mu.Unlock()
		m.pool[block] = free[:len(free)-1]
		m.pooled -= block
		return free[len(free)-1], nil
	}
	m.mu.Unlock()
	base, err := m.acquire(block)
	if errors.Is(err, op.ErrOutOfMemory) {
		m.flush()
		return m.acquire(block)
	}
	return base, err
}

func (m *memory) acquire(block int64) (uintptr, error) {
	if err := m.count(block); err != nil {
		return 0, err
	}
	base, err := m.device.Alloc(block)
	if err != nil {
		_ = m.count(-block)
	}
	return base, err
}

func (m *memory) release(base uintptr, block int64) {
	m.device.Free(base, block)
	_ = m.count(-block)
}

// count adds to the bytes held, unless that passes the limit.
func (m *memory) count(bytes int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if bytes > m.limit-m.held {
		return fmt.Errorf("%w: %d bytes are needed, with %d in use of this client's limit of %d",
			op.ErrOutOfMemory, bytes, m.held, m.limit)
	}
	m.held += bytes
	return nil
}

func (m *memory) add(b buffer) op.BufferID {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last++
	m.buffers[m.last] = b
	return m.last
}

func (m *memory) free(id op.BufferID) {
	m.mu.Lock()
	b := m.buffers[id]
	delete(m.buffers, id)
	full := m.pooled+b.block > m.maxPooled
	if b.block > 0 && !full {
		m.pool[b.block] = append(m.pool[b.block], b.Base)
		m.pooled += b.block
	}
	m.mu.Unlock()
	if full {
		// Start afresh, or sizes that nobody asks for again would fill the pool for good.
		m.release(b.Base, b.block)
		m.flush()
	}
}

func (m *memory) flush() {
	m.flushing.Lock()
	defer m.flushing.Unlock()
	m.mu.Lock()
	pool := m.pool
	m.pool, m.pooled = map[int64][]uintptr{}, 0
	m.mu.Unlock()
	for block, bases := range pool {
		for _, base := range bases {
			m.release(base, block)
		}
	}
}

// pointer checks that r lies in a live buffer, and returns its start.
func (m *memory) pointer(r op.Range) (driver.Pointer, error) {
	m.mu.RLock()
	b, ok := m.buffers[r.Buffer]
	m.mu.RUnlock()
	switch {
	case !ok:
		return driver.Pointer{}, fmt.Errorf("%w: the buffer was freed", op.ErrClosed)
	case r.Off < 0 || r.Len < 0 || r.Len > b.bytes-r.Off:
		return driver.Pointer{}, fmt.Errorf("kernflow: %d bytes at %d do not lie in a buffer of %d",
			r.Len, r.Off, b.bytes)
	}
	b.Off += r.Off
	return b.Pointer, nil
}

// guarded reports whether a buffer is one that alloc made, and so may have guard zones.
func (m *memory) guarded(id op.BufferID) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.buffers[id].block > 0
}

func (m *memory) close() {
	m.flush()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.buffers {
		if b.block > 0 {
			m.device.Free(b.Base, b.block)
		}
	}
	clear(m.buffers)
	m.held = 0
}
