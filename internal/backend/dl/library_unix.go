//go:build unix

package dl

import (
	"runtime"

	"github.com/ebitengine/purego"
)

func open(path string) (uintptr, error) {
	// The loader keeps its error message per thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func lookup(handle uintptr, symbol string) uintptr {
	address, _ := purego.Dlsym(handle, symbol)
	return address
}

func unload(handle uintptr) error { return purego.Dlclose(handle) }
