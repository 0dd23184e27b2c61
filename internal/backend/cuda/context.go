package cuda

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

// context is one reference to a GPU's primary context, which is the one that
// CUDA libraries use too.
type context struct {
	gpu, handle uintptr
	// Each is set once the driver has refused such a call for want of a current
	// context. A driver that asks it only of events leaves launches fast.
	launchesBind, eventsBind, queriesBind atomic.Bool
}

func retainContext(gpu uintptr) (*context, error) {
	c := &context{gpu: gpu}
	return c, check("opening the GPU", cu.primaryCtxRetain.Call(uintptr(unsafe.Pointer(&c.handle)), gpu))
}

func (c *context) release() error {
	return check("closing the GPU", cu.primaryCtxRelease.Fast(c.gpu))
}

// bind makes the context current until unbind. The thread's own context, if it
// has one, comes back then, so that bindings nest.
func (c *context) bind() uintptr {
	runtime.LockOSThread()
	r := cu.ctxPush.Fast(c.handle)
	if result(r) != success {
		runtime.UnlockOSThread()
	}
	return r
}

func (c *context) unbind() {
	cu.ctxPop.Fast(0)
	runtime.UnlockOSThread()
}

// do runs fn with the context current.
func (c *context) do(fn func() error) error {
	if err := check("making the context current", c.bind()); err != nil {
		return err
	}
	defer c.unbind()
	return fn()
}

// call is f.Fast with the context current.
func (c *context) call(f dl.Func, args ...uintptr) uintptr {
	if r := c.bind(); result(r) != success {
		return r
	}
	defer c.unbind()
	return f.Fast(args...)
}

// hot is call for a function that takes a stream or an event, from which recent
// drivers find the context. One that cannot has done nothing when it fails.
func (c *context) hot(mustBind *atomic.Bool, f dl.Func, args ...uintptr) uintptr {
	if !mustBind.Load() {
		r := f.Fast(args...)
		if code := result(r); code != invalidContext && code != invalidHandle && code != contextDestroyed {
			return r
		}
		mustBind.Store(true)
	}
	return c.call(f, args...)
}

// create calls a constructor whose parameters are the new handle and an integer.
func (c *context) create(doing string, f dl.Func, arg uintptr) (uintptr, error) {
	var handle uintptr
	err := c.do(func() error { return check(doing, f.Call(uintptr(unsafe.Pointer(&handle)), arg)) })
	return handle, err
}

func (c *context) newStream() (uintptr, error) {
	return c.create("creating a stream", cu.streamCreate, streamNonBlocking)
}

func (c *context) destroyStream(stream uintptr) { c.call(cu.streamDestroy, stream) }

func (c *context) newEvent(flags uintptr) (uintptr, error) {
	return c.create("creating an event", cu.eventCreate, flags)
}

func (c *context) destroyEvent(event uintptr) { c.call(cu.eventDestroy, event) }

func (c *context) record(event, stream uintptr) error {
	return check("recording an event", c.hot(&c.eventsBind, cu.eventRecord, event, stream))
}
