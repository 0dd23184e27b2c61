package cpu

import (
	"fmt"
	"os"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

const (
	hugePage = 2 << 20
	// Memory is asked for in a stretch of addresses far from all else in the
	// process. A kernel that strays from a buffer then faults, or at worst spoils
	// another buffer, but does not corrupt Go or the C library.
	arenaStart, arenaBytes = 0x4800 << 32, 1 << 42
)

// memoryLimit is the memory that the process can really have.
var memoryLimit = sync.OnceValue(usableMemory)

// heap is shared by all devices, as the machine's memory is.
var heap struct {
	sync.Mutex
	used         int64
	next, blocks uintptr
}

// allocate returns zeroed memory. The system would promise more than it has, and
// kill the process on first use, so the limit is enforced here.
func allocate(bytes int64) (uintptr, error) {
	hint, skew, err := reserve(bytes)
	if err != nil {
		return 0, err
	}
	start, err := mapMemory(hint, skew+uintptr(bytes))
	if err != nil {
		unreserve(bytes)
		return 0, fmt.Errorf("%w: the system refused %d bytes: %w", op.ErrOutOfMemory, bytes, err)
	}
	return start + skew, nil
}

func release(base uintptr, bytes int64) {
	skew := base % uintptr(os.Getpagesize())
	unmapMemory(base-skew, skew+uintptr(bytes))
	unreserve(bytes)
}

// reserve counts a block and chooses its place: skew bytes into a mapping at hint.
func reserve(bytes int64) (hint, skew uintptr, err error) {
	heap.Lock()
	defer heap.Unlock()
	if limit := memoryLimit(); bytes > limit-heap.used {
		return 0, 0, fmt.Errorf("%w: %d bytes asked for, with %d of this machine's %d in use",
			op.ErrOutOfMemory, bytes, heap.used, limit)
	}
	heap.used += bytes
	if bytes >= hugePage {
		// Equally aligned arrays would compete for the same cache sets. The gap
		// makes an overrun fault; small blocks have none, as a process may have
		// only so many mappings.
		heap.blocks++
		skew = heap.blocks * 5 % 16 * 256
		heap.next = roundUp(heap.next, hugePage) + hugePage
	}
	hint = arenaStart + heap.next
	heap.next = (heap.next + roundUp(skew+uintptr(bytes), uintptr(os.Getpagesize()))) % arenaBytes
	return hint, skew, nil
}

func unreserve(bytes int64) {
	heap.Lock()
	defer heap.Unlock()
	heap.used -= bytes
}

func roundUp(n, unit uintptr) uintptr { return (n + unit - 1) / unit * unit }
