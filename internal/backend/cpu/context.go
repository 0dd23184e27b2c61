// Package cpu runs generated C kernels on all cores of this machine. Only kernels
// need the system's C compiler; opening the device and moving data do not.
package cpu

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Backend has one device: this machine's processors.
var Backend driver.Backend = backend{}

const (
	// A block is one call of a C function, so it has one thread.
	maxThreads = 1
	// Arguments are passed by address, so this bounds only the size of a kernel.
	maxParamBytes = 32 << 10
)

type backend struct{}

func (backend) Devices() ([]op.DeviceInfo, error) { return []op.DeviceInfo{describe()}, nil }

func (backend) Open(index int, build driver.BuildFunc) (driver.Context, error) {
	if index != 0 {
		return nil, fmt.Errorf(`%w: cpu:%d: the one device "cpu" has all cores`, op.ErrNoDevice, index)
	}
	return &context{info: describe(), build: build}, nil
}

func describe() op.DeviceInfo {
	info := op.DeviceInfo{
		Spec:          "cpu",
		Name:          cmp.Or(processorName(), runtime.GOARCH+" processor"),
		Backend:       "cpu",
		Memory:        memoryLimit(),
		Units:         runtime.GOMAXPROCS(0),
		MaxThreads:    maxThreads,
		MaxParamBytes: maxParamBytes,
		Driver:        runtime.GOOS + "/" + runtime.GOARCH,
	}
	info.Host, _ = os.Hostname()
	if cc, err := toolchain.CC(); err == nil {
		info.Compiler = cc.Identity().Name
	}
	return info
}

// context is an opening of this machine's processors. It implements driver.Context.
type context struct {
	info  op.DeviceInfo
	build driver.BuildFunc

	hold         sync.Once
	holdsHelpers bool
}

func (c *context) Info() op.DeviceInfo                 { return c.info }
func (*context) Traits() driver.Traits                 { return driver.Traits{Language: op.C, Blocking: true} }
func (*context) Compiler() (toolchain.Compiler, error) { return toolchain.CC() }
func (*context) Alloc(bytes int64) (uintptr, error)    { return allocate(max(bytes, 1)) }
func (*context) Free(base uintptr, bytes int64)        { release(base, max(bytes, 1)) }
func (c *context) NewQueue() (driver.Queue, error)     { return &queue{ctx: c}, nil }

func (c *context) AllocHost(bytes int64) ([]byte, func(), error) {
	base, err := c.Alloc(bytes)
	if err != nil {
		return nil, nil, err
	}
	return dl.Bytes(base, bytes), func() { c.Free(base, bytes) }, nil
}

func (*context) Write(dst driver.Pointer, src []byte) error {
	move(view(dst, int64(len(src))), src)
	return nil
}

func (*context) Read(dst []byte, src driver.Pointer) error {
	move(dst, view(src, int64(len(dst))))
	return nil
}

func (c *context) CopyFrom(dst driver.Pointer, peer driver.Context, src driver.Pointer, bytes int64) (bool, error) {
	if _, ok := peer.(*context); !ok {
		return false, nil
	}
	return true, c.Write(dst, view(src, bytes))
}

func (c *context) holdHelpers() {
	c.hold.Do(func() {
		holdHelpers()
		c.holdsHelpers = true
	})
}

func (c *context) Close() error {
	if c.holdsHelpers {
		releaseHelpers()
		c.holdsHelpers = false
	}
	return nil
}
