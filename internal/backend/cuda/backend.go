// Package cuda runs work on NVIDIA GPUs through the driver API of CUDA 12 and
// 13. It loads the driver on first use, and never loads NVRTC itself.
package cuda

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// maxParamBytes is what every supported driver and GPU takes.
const maxParamBytes = 4096

// Backend finds and opens NVIDIA GPUs.
var Backend driver.Backend = backend{}

type backend struct{}

func (backend) Devices() ([]op.DeviceInfo, error) {
	count, err := countGPUs()
	if err != nil {
		return nil, err
	}
	infos := make([]op.DeviceInfo, count)
	for i := range infos {
		if _, infos[i], err = describe(i); err != nil {
			return nil, err
		}
	}
	return infos, nil
}

func (backend) Open(index int, _ driver.BuildFunc) (driver.Context, error) {
	count, err := countGPUs()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= count {
		return nil, fmt.Errorf("%w: cuda:%d: the last GPU is cuda:%d", op.ErrNoDevice, index, count-1)
	}
	gpu, info, err := describe(index)
	if err != nil {
		return nil, err
	}
	primary, err := retainContext(gpu)
	if err != nil {
		return nil, err
	}
	return newContext(primary, info), nil
}

func countGPUs() (int, error) {
	if err := loadDriver(); err != nil {
		return 0, err
	}
	var count int32
	if err := check("counting GPUs", cu.DeviceGetCount.Call(uintptr(unsafe.Pointer(&count)))); err != nil {
		return 0, err
	}
	if count == 0 {
		return 0, fmt.Errorf("%w: the NVIDIA driver finds no GPU; see nvidia-smi and $CUDA_VISIBLE_DEVICES",
			op.ErrNoDevice)
	}
	return int(count), nil
}

// describe returns a GPU's handle and what it is. It needs no context.
func describe(index int) (uintptr, op.DeviceInfo, error) {
	var (
		handle int32
		name   [256]byte
		uuid   [16]byte
		memory int64
		errs   []error
	)
	note := func(r uintptr) { errs = append(errs, check("describing the GPU", r)) }
	note(cu.DeviceGet.Call(uintptr(unsafe.Pointer(&handle)), uintptr(index)))
	gpu := uintptr(handle)
	note(cu.DeviceGetName.Call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), gpu))
	note(cu.DeviceGetUuid.Call(uintptr(unsafe.Pointer(&uuid)), gpu))
	note(cu.DeviceTotalMem.Call(uintptr(unsafe.Pointer(&memory)), gpu))
	attribute := func(which uintptr) int {
		var value int32
		note(cu.DeviceGetAttribute.Call(uintptr(unsafe.Pointer(&value)), which, gpu))
		return int(value)
	}
	info := op.DeviceInfo{
		Spec:           fmt.Sprintf("cuda:%d", index),
		Name:           dl.BufferString(name[:]),
		UUID:           driver.FormatUUID(uuid),
		Backend:        "cuda",
		GPU:            true,
		Memory:         memory,
		Capability:     op.Capability{Major: attribute(deviceMajor), Minor: attribute(deviceMinor)},
		Units:          attribute(deviceUnits),
		MaxThreads:     attribute(deviceMaxThreads),
		MaxSharedBytes: attribute(deviceMaxSharedOptIn),
		MaxParamBytes:  maxParamBytes,
		Driver:         driverVersion(),
	}
	info.Host, _ = os.Hostname()
	if compiler, err := compilerFor(info.Capability); err == nil {
		info.Compiler = compiler.Identity().Name
	}
	return gpu, info, errors.Join(errs...)
}

func compilerFor(c op.Capability) (toolchain.Compiler, error) {
	return toolchain.NVRTCForDriver(fmt.Sprintf("sm_%d%d", c.Major, c.Minor), int(cu.version/1000))
}
