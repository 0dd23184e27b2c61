package dl

// action is the C library's struct sigaction.
type action struct {
	handler uintptr
	mask    uint32
	flags   int32
}

const onStack = 0x1
