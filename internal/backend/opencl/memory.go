package opencl

import (
	"fmt"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// maxKeptViews bounds the sub-buffers that one buffer keeps, as a sliding window
// asks for new ones without end.
const maxKeptViews = 512

type buffer struct {
	bytes int64
	views map[region]uintptr
}

// region is cl_buffer_region.
type region struct{ origin, size int64 }

func (d *device) Alloc(bytes int64) (uintptr, error) {
	bytes = max(bytes, 1)
	// Drivers hand out more than they have, and fail on first use.
	if bytes > d.info.Memory {
		return 0, d.exhausted(bytes)
	}
	if d.allocated.Add(bytes) > d.info.Memory {
		d.allocated.Add(-bytes)
		return 0, d.exhausted(bytes)
	}
	mem, err := d.createBuffer(memReadWrite, bytes)
	if err != nil {
		d.allocated.Add(-bytes)
		return 0, err
	}
	d.mu.Lock()
	d.buffers[mem] = &buffer{bytes: bytes}
	d.mu.Unlock()
	// Other programs use a GPU's memory too. Only a first use finds that out.
	if d.info.GPU {
		if err := d.Write(driver.Pointer{Base: mem}, []byte{0}); err != nil {
			d.Free(mem, bytes)
			return 0, err
		}
	}
	return mem, nil
}

func (d *device) exhausted(bytes int64) error {
	return fmt.Errorf("%w: %d bytes asked for, with %d of %s's %d in use",
		op.ErrOutOfMemory, bytes, d.allocated.Load(), d.info.Spec, d.info.Memory)
}

// createBuffer leaves the limit on one buffer to the driver: NVIDIA's states a
// quarter of the memory, and allows all of it.
func (d *device) createBuffer(flags uintptr, bytes int64) (uintptr, error) {
	var s status
	mem := cl.createBuffer.Call(d.context, flags, uintptr(bytes), 0, uintptr(unsafe.Pointer(&s)))
	if s == invalidBufferSize {
		return 0, fmt.Errorf("%w: %d bytes asked for, and one buffer on %s holds at most %d",
			op.ErrOutOfMemory, bytes, d.info.Spec, d.maxAlloc)
	}
	return mem, d.check("clCreateBuffer", s)
}

func (d *device) Free(base uintptr, _ int64) {
	d.mu.Lock()
	b := d.buffers[base]
	delete(d.buffers, base)
	d.mu.Unlock()
	for _, view := range b.views {
		d.releaseMem(view)
	}
	d.releaseMem(base)
	d.allocated.Add(-b.bytes)
}

func (d *device) releaseMem(mem uintptr) {
	d.releases.Add(1)
	cl.releaseMem.Fast(mem)
}

// view returns a memory object for a region with an aligned origin. Unless it is
// kept, the caller releases it.
func (d *device) view(base uintptr, r region) (mem uintptr, kept bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := d.buffers[base]
	if r == (region{0, b.bytes}) {
		return base, true, nil
	}
	if mem, ok := b.views[r]; ok {
		return mem, true, nil
	}
	if mem, err = d.createView(base, r); err != nil || len(b.views) == maxKeptViews {
		return mem, false, err
	}
	if b.views == nil {
		b.views = map[region]uintptr{}
	}
	b.views[r] = mem
	return mem, true, nil
}

func (d *device) createView(base uintptr, r region) (uintptr, error) {
	var s status
	mem := cl.createSubBuffer.Call(base, memReadWrite, bufferCreateTypeRegion, uintptr(unsafe.Pointer(&r)), uintptr(unsafe.Pointer(&s)))
	return mem, d.check("clCreateSubBuffer", s)
}

// AllocHost maps a buffer, which is how OpenCL offers pinned memory.
func (d *device) AllocHost(bytes int64) ([]byte, func(), error) {
	size := max(bytes, 1)
	mem, err := d.createBuffer(memReadWrite|memAllocHostPtr, size)
	if err != nil {
		return nil, nil, err
	}
	var s status
	address := cl.mapBuffer.Call(d.bulk, mem, 1, mapReadWrite, 0, uintptr(size), 0, 0, 0, uintptr(unsafe.Pointer(&s)))
	if err := d.check("clEnqueueMapBuffer", s); err != nil {
		d.releaseMem(mem)
		return nil, nil, err
	}
	data := dl.Bytes(address, bytes)
	clear(data)
	d.pinned.Add(data)
	return data, func() {
		d.pinned.Remove(data)
		cl.unmap.Fast(d.bulk, mem, address, 0, 0, 0)
		cl.finish.Fast(d.bulk)
		d.releaseMem(mem)
	}, nil
}
