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

// device is one context.
type device struct {
	*hardware
	build   driver.BuildFunc
	context uintptr
	// bulk carries Read and Write. Only blocking calls are made on it.
	bulk  uintptr
	lost  atomic.Pointer[error]
	clock func() (clock, error)
	fresh freshPrograms
	// pinned holds the memory from AllocHost, and stages that which transfers use.
	pinned driver.Spans
	stages driver.Pool[stage]

	mu      sync.Mutex
	buffers map[uintptr]*buffer
	// releases counts released memory objects, whose handles may come back.
	releases atomic.Uint64
}

func (d *device) open() error {
	var s status
	dl.KeepSignalsButFPE(func() {
		properties := [...]uintptr{contextPlatform, d.platform, 0}
		d.context = cl.createContext.Call(uintptr(unsafe.Pointer(&properties)), 1, uintptr(unsafe.Pointer(&d.id)), 0, 0,
			uintptr(unsafe.Pointer(&s)))
	})
	err := d.check("clCreateContext", s)
	if err != nil {
		return err
	}
	if d.bulk, err = d.createQueue(); err != nil {
		cl.releaseContext.Fast(d.context)
	}
	d.stages.Create, d.stages.Destroy = d.newStage, func(s stage) { s.free() }
	d.clock = sync.OnceValues(d.readClock)
	return err
}

func (d *device) createQueue() (uintptr, error) {
	var s status
	handle := cl.createQueue.Call(d.context, d.id, queueProfilingEnable, uintptr(unsafe.Pointer(&s)))
	return handle, d.check("clCreateCommandQueue", s)
}

func (d *device) Info() op.DeviceInfo                   { return d.info }
func (*device) Traits() driver.Traits                   { return driver.Traits{Language: op.OpenCL, Blocking: true} }
func (d *device) Compiler() (toolchain.Compiler, error) { return compiler{d}, nil }

func (d *device) NewQueue() (driver.Queue, error) {
	handle, err := d.createQueue()
	if err != nil {
		return nil, err
	}
	return &queue{device: d, handle: handle}, nil
}

func (d *device) Write(dst driver.Pointer, src []byte) error { return d.move(dst, src, true) }

func (d *device) Read(dst []byte, src driver.Pointer) error {
	return d.move(src, dst, false)
}

// transfer makes a blocking read or write.
func (d *device) transfer(f dl.Func, call string, queue uintptr, p driver.Pointer, host []byte) error {
	if len(host) == 0 {
		return nil
	}
	return d.checkWait(call, status(f.Call(queue, p.Base, 1, uintptr(p.Off), uintptr(len(host)),
		uintptr(unsafe.Pointer(&host[0])), 0, 0, 0)))
}

// CopyFrom does nothing, as contexts share no memory.
func (*device) CopyFrom(driver.Pointer, driver.Context, driver.Pointer, int64) (bool, error) {
	return false, nil
}

func (d *device) Close() error {
	d.fresh.releaseAll()
	d.stages.Drain()
	return errors.Join(
		d.check("clReleaseCommandQueue", status(cl.releaseQueue.Fast(d.bulk))),
		d.check("clReleaseContext", status(cl.releaseContext.Fast(d.context))))
}
