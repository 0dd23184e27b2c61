package cuda

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// hostBuffers holds the open buffers of AllocHost, which every GPU can reach.
var hostBuffers driver.Spans

func (c *context) AllocHost(bytes int64) ([]byte, func(), error) {
	// Pinned memory dies with its context, and a Go slice may outlive the device.
	primary, err := retainContext(c.gpu)
	if err != nil {
		return nil, nil, err
	}
	data, err := primary.allocPinned(max(bytes, 1))
	if err != nil {
		_ = primary.release()
		return nil, nil, err
	}
	clear(data)
	hostBuffers.Add(data)
	free := sync.OnceFunc(func() {
		hostBuffers.Remove(data)
		primary.freePinned(data)
		_ = primary.release()
	})
	return data[:bytes:bytes], free, nil
}

func (c *primaryContext) allocPinned(bytes int64) ([]byte, error) {
	var base uintptr
	err := c.do(func() error {
		r := cu.MemHostAlloc.Call(uintptr(unsafe.Pointer(&base)), uintptr(bytes), hostAllocPortable)
		if result(r) == outOfMemory {
			return fmt.Errorf("%w: cuda cannot pin %d bytes of host memory; close some host buffers",
				op.ErrOutOfMemory, bytes)
		}
		return check("pinning host memory", r)
	})
	if err != nil {
		return nil, err
	}
	return dl.Bytes(base, bytes), nil
}

func (c *primaryContext) freePinned(data []byte) { c.call(cu.MemFreeHost, hostAddress(data)) }
