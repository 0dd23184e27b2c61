//go:build unix

package cpu

import (
	"golang.org/x/sys/unix"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

func mapMemory(hint, bytes uintptr) (uintptr, error) {
	const access, kind = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANON
	start, err := unix.MmapPtr(-1, 0, dl.Pointer(hint), bytes, access, kind)
	if err != nil {
		return 0, err
	}
	if bytes >= hugePage {
		adviseHugePages(dl.Bytes(uintptr(start), int64(bytes)))
	}
	return uintptr(start), nil
}

func unmapMemory(start, bytes uintptr) { _ = unix.MunmapPtr(dl.Pointer(start), bytes) }
