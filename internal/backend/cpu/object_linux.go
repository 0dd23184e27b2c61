package cpu

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

var objectsLoaded atomic.Uint64

// openObject needs no folder that is writable and allows execution.
func openObject(code []byte) (object, error) {
	fd, err := unix.MemfdCreate("kernflow", unix.MFD_CLOEXEC)
	if err != nil {
		return object{}, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "memfd")
	defer file.Close()
	if _, err := file.Write(code); err != nil {
		return object{}, err
	}
	// The loader answers a path that it knows with the old object, and numbers of
	// descriptors come back. So each load spells its path in a way of its own.
	serial := strconv.FormatUint(objectsLoaded.Add(1), 2)
	spelling := strings.NewReplacer("0", "/", "1", "./").Replace(serial)
	library, err := dl.Open(fmt.Sprintf("/proc/self/fd/%s%d", spelling, fd))
	return object{Library: library}, err
}
