package atomicfile

import (
	"io"

	"golang.org/x/sys/unix"
)

// Grow reserves room for n more bytes, which makes writing them faster. If it
// fails, the writes either work or report the cause.
func (f file) Grow(n int) {
	const worthwhile = 1 << 20
	if n < worthwhile {
		return
	}
	if at, err := f.Seek(0, io.SeekCurrent); err == nil {
		_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, at, int64(n))
	}
}
