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

// object is a loaded shared object.
type object struct{ *dl.Library }

var objectsLoaded atomic.Uint64

// loadObject needs no folder that is writable and allows execution.
func loadObject(code []byte) (*object, error) {
	fd, err := unix.MemfdCreate("kernflow", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, loadError(os.NewSyscallError("memfd_create", err))
	}
	file := os.NewFile(uintptr(fd), "memfd")
	defer file.Close()
	if _, err := file.Write(code); err != nil {
		return nil, loadError(err)
	}
	// The loader answers a path that it knows with the old object, and numbers of
	// descriptors come back. So each load spells its path in a way of its own.
	spelling := strings.NewReplacer("0", "/", "1", "./").Replace(strconv.FormatUint(objectsLoaded.Add(1), 2))
	library, err := dl.Open(fmt.Sprintf("/proc/self/fd/%s%d", spelling, fd))
	if err != nil {
		return nil, loadError(err)
	}
	return &object{library}, nil
}

func (o *object) unload() { _ = o.Close() }
