// Package cpu runs generated C kernels on all cores of this machine. Only kernels
// need the system's C compiler; opening the device and moving data do not.
//
// It imports packages compile, dl, driver and ir.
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
	// A block is one call of a C function.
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
	return &device{info: describe(), build: build}, nil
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

type device struct {
	info  op.DeviceInfo
	build driver.BuildFunc

	hold    sync.Once
	workers *cRuntime // once it holds them
}

func (d *device) Info() op.DeviceInfo                 { return d.info }
func (*device) Traits() driver.Traits                 { return driver.Traits{Language: op.C, Blocking: true} }
func (*device) Compiler() (toolchain.Compiler, error) { return toolchain.CC() }
func (*device) Alloc(bytes int64) (uintptr, error)    { return allocate(max(bytes, 1)) }
func (*device) Free(base uintptr, bytes int64)        { release(base, max(bytes, 1)) }
func (d *device) NewQueue() (driver.Queue, error)     { return &queue{device: d}, nil }

func (d *device) Load(b *toolchain.Binary) (driver.Module, error) {
	object, err := loadObject(b.Code)
	if err != nil {
		return nil, err
	}
	return &module{device: d, object: object}, nil
}

func (d *device) AllocHost(bytes int64) ([]byte, func(), error) {
	base, err := d.Alloc(bytes)
	if err != nil {
		return nil, nil, err
	}
	return dl.Bytes(base, bytes), func() { d.Free(base, bytes) }, nil
}

func (*device) Write(dst driver.Pointer, src []byte) error {
	move(view(dst, int64(len(src))), src)
	return nil
}

func (*device) Read(dst []byte, src driver.Pointer) error {
	move(dst, view(src, int64(len(dst))))
	return nil
}

func (d *device) CopyFrom(dst driver.Pointer, peer driver.Context, src driver.Pointer, bytes int64) (bool, error) {
	if _, ok := peer.(*device); !ok {
		return false, nil
	}
	return true, d.Write(dst, view(src, bytes))
}

func (d *device) holdWorkers(r *cRuntime) {
	d.hold.Do(func() {
		r.holdWorkers()
		d.workers = r
	})
}

func (d *device) Close() error {
	if d.workers != nil {
		d.workers.releaseWorkers()
		d.workers = nil
	}
	return nil
}
