//go:build !unix

package cache

import "io/fs"

// private leaves it to the folder's access list to keep other users out.
func private(fs.FileInfo) bool { return true }
