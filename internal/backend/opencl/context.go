package opencl

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// context is an open device. It implements driver.Context.
type context struct {
	*hardware
	build  driver.BuildFunc
	handle uintptr
	// bulk carries Read and Write. Only blocking calls are made on it.
	bulk  uintptr
	lost  atomic.Pointer[error]
	clock func() (clock, error)
	fresh *freshPrograms
	// pinned holds the memory from AllocHost, and stages that which transfers use.
	pinned driver.Spans
	stages driver.Pool[stage]

	mu      sync.Mutex
	buffers map[uintptr]buffer
	// releases counts released memory objects, whose handles may come back.
	releases atomic.Uint64
}

func open(h *hardware, build driver.BuildFunc) (driver.Context, error) {
	c := &context{hardware: h, build: build, fresh: newFreshPrograms(), buffers: map[uintptr]buffer{}}
	c.stages = driver.Pool[stage]{Create: c.newStage, Destroy: func(s stage) { s.free() }}
	c.clock = sync.OnceValues(c.readClock)
	var s status
	dl.KeepSignalsButFPE(func() {
		properties := [...]uintptr{contextPlatform, c.platform, 0}
		c.handle = cl.CreateContext.Call(uintptr(unsafe.Pointer(&properties)), 1, uintptr(unsafe.Pointer(&c.id)), 0, 0,
			uintptr(unsafe.Pointer(&s)))
	})
	err := c.check("clCreateContext", s)
	if err != nil {
		return nil, err
	}
	if c.bulk, err = c.createQueue(); err != nil {
		cl.ReleaseContext.Fast(c.handle)
		return nil, err
	}
	return c, nil
}

func (c *context) createQueue() (uintptr, error) {
	var s status
	handle := cl.CreateCommandQueue.Call(c.handle, c.id, queueProfilingEnable, uintptr(unsafe.Pointer(&s)))
	return handle, c.check("clCreateCommandQueue", s)
}

func (c *context) Info() op.DeviceInfo                   { return c.info }
func (*context) Traits() driver.Traits                   { return driver.Traits{Language: op.OpenCL, Blocking: true} }
func (c *context) Compiler() (toolchain.Compiler, error) { return compiler{c}, nil }

func (c *context) NewQueue() (driver.Queue, error) {
	handle, err := c.createQueue()
	if err != nil {
		return nil, err
	}
	return &queue{ctx: c, handle: handle}, nil
}

// CopyFrom does nothing, as contexts share no memory.
func (*context) CopyFrom(driver.Pointer, driver.Context, driver.Pointer, int64) (bool, error) {
	return false, nil
}

func (c *context) Close() error {
	c.fresh.Purge()
	c.stages.Drain()
	return errors.Join(
		c.check("clReleaseCommandQueue", status(cl.ReleaseCommandQueue.Fast(c.bulk))),
		c.check("clReleaseContext", status(cl.ReleaseContext.Fast(c.handle))))
}
