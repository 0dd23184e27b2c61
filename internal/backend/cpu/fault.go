package cpu

import "fmt"

// fault mirrors struct fault in guard.h.
type fault struct{ kind, address uint64 }

const (
	noFault = iota
	arithmeticFault
	memoryFault
	trapFault
)

// asError returns nil if the kernel did not fault.
func (f fault) asError(kernel string) error {
	var what string
	switch f.kind {
	case noFault:
		return nil
	case arithmeticFault:
		what = "divided an integer by zero, or the lowest integer by -1"
	case memoryFault:
		what = fmt.Sprintf("touched invalid memory at %#x: an index is out of range, or its stack overflowed",
			f.address)
	case trapFault:
		what = "hit a trap, which compilers put where code surely divides by zero or follows a null pointer"
	default:
		what = "failed an assertion or called abort"
	}
	return fmt.Errorf("kernflow: kernel %s %s", kernel, what)
}
