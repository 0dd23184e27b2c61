package dl

// action is the C library's struct sigaction.
type action struct {
	handler uintptr
	mask    [128]byte
	flags   int32
	_       uintptr
}

const onStack = 0x08000000
