package dl

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

func open(path string) (uintptr, error) {
	// Neither search looks in the working directory.
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if filepath.IsAbs(path) {
		flags |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	handle, err := windows.LoadLibraryEx(path, 0, flags)
	return uintptr(handle), err
}

func lookup(handle uintptr, symbol string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), symbol)
	return address
}

func unload(handle uintptr) error { return windows.FreeLibrary(windows.Handle(handle)) }
