package drivertest

import (
	"syscall"
	"unsafe"
)

// offStack lists the signals whose handlers would run on a goroutine's stack.
// They crash a process only now and then, so sending them proves little.
func offStack() (signals []syscall.Signal) {
	const onStack, maskBytes, ignoreHandler = 0x08000000, 8, 1
	for sig := syscall.Signal(1); sig < 32; sig++ {
		var action struct{ handler, flags, _, _ uintptr }
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&action)),
			maskBytes, 0, 0)
		if action.handler > ignoreHandler && action.flags&onStack == 0 {
			signals = append(signals, sig)
		}
	}
	return signals
}
