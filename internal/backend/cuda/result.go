package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/op"
)

// result is a CUresult.
type result uint32

const (
	success            result = 0
	outOfMemory        result = 2
	invalidContext     result = 201
	invalidHandle      result = 400
	notReady           result = 600
	peerAlreadyEnabled result = 704
	contextDestroyed   result = 709
	notSupported       result = 801
)

// Error gives the driver's own words for the result.
func (r result) Error() string {
	var name, text uintptr
	cu.GetErrorName.Call(uintptr(r), uintptr(unsafe.Pointer(&name)))
	cu.GetErrorString.Call(uintptr(r), uintptr(unsafe.Pointer(&text)))
	if name == 0 {
		return fmt.Sprintf("CUDA error %d", uint32(r))
	}
	return fmt.Sprintf("%s (%s)", dl.GoString(text), dl.GoString(name))
}

// sticky lists the results after which the context fails all work: a fault in a
// kernel, a time-out, or a fault of the hardware.
var sticky = []result{214, 220, 226, 700, 702, contextDestroyed, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

// check turns what a driver function returned into an error that says what was
// being done.
func check(doing string, returned uintptr) error {
	r := result(returned)
	switch {
	case r == success:
		return nil
	case slices.Contains(sticky, r):
		return fmt.Errorf("%w: cuda: %w; restart the process to use this GPU again, "+
			"and open the device WithChecks to find a kernel that goes out of bounds", op.ErrDeviceLost, r)
	case r == outOfMemory:
		return fmt.Errorf("%w: cuda: %s", op.ErrOutOfMemory, doing)
	case r == notSupported:
		return fmt.Errorf("%w: cuda: %s: %w", op.ErrUnsupported, doing, r)
	default:
		return fmt.Errorf("kernflow: cuda: %s: %w", doing, r)
	}
}
