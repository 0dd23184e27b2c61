package cpu

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

func processorName() string { return os.Getenv("PROCESSOR_IDENTIFIER") }

func usableMemory() int64 {
	// MEMORYSTATUSEX
	status := struct {
		length, _ uint32
		physical  uint64
		_         [6]uint64
	}{length: 64}
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	_, _, _ = query.Call(uintptr(unsafe.Pointer(&status)))
	return int64(status.physical)
}

// mapMemory takes no hint, as Windows fails where it cannot follow one.
func mapMemory(_, bytes uintptr) (uintptr, error) {
	return windows.VirtualAlloc(0, bytes, windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
}

func unmapMemory(start, _ uintptr) { _ = windows.VirtualFree(start, 0, windows.MEM_RELEASE) }
