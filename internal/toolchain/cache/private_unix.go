//go:build unix

package cache

import (
	"io/fs"
	"os"
	"syscall"
)

var user = os.Geteuid()

// private reports whether only this user, or root, can have written the file.
// An entry is code that will run, so nobody else's is trusted.
func private(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && (int(stat.Uid) == user || stat.Uid == 0) && info.Mode().Perm()&0o022 == 0
}
