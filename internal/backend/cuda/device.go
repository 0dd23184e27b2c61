package cuda

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

type device struct {
	*context
	info     op.DeviceInfo
	compiler func() (toolchain.Compiler, error)

	fences driver.Pool[*fence]
	// streams are idle, for bulk transfers and captures.
	streams driver.Pool[uintptr]
	// landings are pinned buffers for the downloads of queues.
	landings driver.Pool[[]byte]
	stages   driver.Pool[*stage]
	// stagers holds a token for each stage in use, which bounds pinned memory.
	stagers chan struct{}
	clock   clock
	idle    idleKernel
	// prints is set once a module that calls printf has been loaded.
	prints atomic.Bool
}

func newDevice(c *context, info op.DeviceInfo) *device {
	d := &device{
		context:  c,
		info:     info,
		compiler: sync.OnceValues(func() (toolchain.Compiler, error) { return compilerFor(info.Capability) }),
		stagers:  make(chan struct{}, maxStages),
	}
	d.fences.Create, d.fences.Destroy = d.newFence, func(f *fence) { c.destroyEvent(f.event) }
	d.streams.Create, d.streams.Destroy = c.newStream, c.destroyStream
	d.landings.Create, d.landings.Destroy = func() ([]byte, error) { return c.allocPinned(smallBytes) }, c.freePinned
	d.stages.Create, d.stages.Destroy = c.newStage, c.destroyStage
	d.clock.events.Create = func() (uintptr, error) { return c.newEvent(eventDefault) }
	d.clock.events.Destroy = c.destroyEvent
	return d
}

func (d *device) Info() op.DeviceInfo { return d.info }

func (d *device) Traits() driver.Traits {
	return driver.Traits{
		Language:     op.CUDA,
		Graphs:       true,
		Conditionals: cu.version >= conditionalVersion && cu.graphAddNode != 0 && cu.conditionalHandleCreate != 0,
		Early:        cu.version >= edgeDataVersion && cu.graphAddDependencies != 0 && d.info.Capability.AtLeast(9, 0),
	}
}

func (d *device) Compiler() (toolchain.Compiler, error) { return d.compiler() }

func (d *device) Alloc(bytes int64) (uintptr, error) {
	var base uintptr
	err := d.do(func() error {
		r := cu.memAlloc.Call(uintptr(unsafe.Pointer(&base)), uintptr(max(bytes, 1)))
		if result(r) != outOfMemory {
			return check("allocating memory", r)
		}
		var free, total int64
		cu.memGetInfo.Call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
		return fmt.Errorf("%w: %s has %d of %d bytes free, and %d are wanted; close some buffers or use smaller ones",
			op.ErrOutOfMemory, d.info.Spec, free, total, bytes)
	})
	return base, err
}

func (d *device) Free(base uintptr, _ int64) { d.call(cu.memFree, base) }

func (d *device) Close() error {
	d.idle.close()
	d.clock.close()
	d.stages.Drain()
	d.landings.Drain()
	d.fences.Drain()
	d.streams.Drain()
	return d.release()
}

func address(p driver.Pointer) uintptr { return p.Base + uintptr(p.Off) }

// hostAddress is for memory that cannot move: on the heap, or outside Go.
func hostAddress(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
