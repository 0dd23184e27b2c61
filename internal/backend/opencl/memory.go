package opencl

import (
	"fmt"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// maxKeptViews bounds the sub-buffers that one buffer keeps, as a sliding window
// asks for new ones without end. None is evicted: another launch may be about to use it.
const maxKeptViews = 512

type buffer struct {
	bytes int64
	views map[region]uintptr
}

// region is cl_buffer_region.
type region struct{ origin, size int64 }

func (c *context) Alloc(bytes int64) (uintptr, error) {
	bytes = max(bytes, 1)
	// Drivers hand out more than they have, and fail on first use.
	if bytes > c.info.Memory {
		return 0, c.exhausted(bytes)
	}
	if c.allocated.Add(bytes) > c.info.Memory {
		c.allocated.Add(-bytes)
		return 0, c.exhausted(bytes)
	}
	mem, err := c.createBuffer(memReadWrite, bytes)
	if err != nil {
		c.allocated.Add(-bytes)
		return 0, err
	}
	c.mu.Lock()
	c.buffers[mem] = buffer{bytes, map[region]uintptr{}}
	c.mu.Unlock()
	// Other programs use a GPU's memory too. Only a first use finds that out.
	if c.info.GPU {
		if err := c.Write(driver.Pointer{Base: mem}, []byte{0}); err != nil {
			c.Free(mem, bytes)
			return 0, err
		}
	}
	return mem, nil
}

func (c *context) exhausted(bytes int64) error {
	return fmt.Errorf("%w: %d bytes asked for, with %d of %s's %d in use",
		op.ErrOutOfMemory, bytes, c.allocated.Load(), c.info.Spec, c.info.Memory)
}

// createBuffer leaves the limit on one buffer to the driver: NVIDIA's states a
// quarter of the memory, and allows all of it.
func (c *context) createBuffer(flags uintptr, bytes int64) (uintptr, error) {
	var s status
	mem := cl.CreateBuffer.Call(c.handle, flags, uintptr(bytes), 0, uintptr(unsafe.Pointer(&s)))
	if s == invalidBufferSize {
		return 0, fmt.Errorf("%w: %d bytes asked for, and one buffer on %s holds at most %d",
			op.ErrOutOfMemory, bytes, c.info.Spec, c.maxAlloc)
	}
	return mem, c.check("clCreateBuffer", s)
}

func (c *context) Free(base uintptr, _ int64) {
	c.mu.Lock()
	b := c.buffers[base]
	delete(c.buffers, base)
	c.mu.Unlock()
	for _, view := range b.views {
		c.releaseMem(view)
	}
	c.releaseMem(base)
	c.allocated.Add(-b.bytes)
}

func (c *context) releaseMem(mem uintptr) {
	c.releases.Add(1)
	cl.ReleaseMemObject.Fast(mem)
}

// view returns a memory object for a region with an aligned origin. Unless it is
// kept, the caller releases it.
func (c *context) view(base uintptr, r region) (mem uintptr, kept bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.buffers[base]
	if r == (region{0, b.bytes}) {
		return base, true, nil
	}
	if mem, ok := b.views[r]; ok {
		return mem, true, nil
	}
	mem, err = c.createView(base, r)
	if err != nil || len(b.views) == maxKeptViews {
		return mem, false, err
	}
	b.views[r] = mem
	return mem, true, nil
}

// createView stands apart from view, as taking the address of r moves it to the heap.
func (c *context) createView(base uintptr, r region) (uintptr, error) {
	var s status
	mem := cl.CreateSubBuffer.Call(base, memReadWrite, bufferCreateTypeRegion,
		uintptr(unsafe.Pointer(&r)), uintptr(unsafe.Pointer(&s)))
	return mem, c.check("clCreateSubBuffer", s)
}

// AllocHost maps a buffer, which is how OpenCL offers pinned memory.
func (c *context) AllocHost(bytes int64) ([]byte, func(), error) {
	size := max(bytes, 1)
	mem, err := c.createBuffer(memReadWrite|memAllocHostPtr, size)
	if err != nil {
		return nil, nil, err
	}
	var s status
	address := cl.EnqueueMapBuffer.Call(c.bulk, mem, 1, mapReadWrite, 0, uintptr(size), 0, 0, 0,
		uintptr(unsafe.Pointer(&s)))
	if err := c.check("clEnqueueMapBuffer", s); err != nil {
		c.releaseMem(mem)
		return nil, nil, err
	}
	data := dl.Bytes(address, bytes)
	clear(data)
	c.pinned.Add(data)
	return data, func() {
		c.pinned.Remove(data)
		cl.EnqueueUnmapMemObject.Fast(c.bulk, mem, address, 0, 0, 0)
		cl.Finish.Fast(c.bulk)
		c.releaseMem(mem)
	}, nil
}
