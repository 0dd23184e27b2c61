//go:build unix

package main

import "github.com/ebitengine/purego"

var libraryNames = []string{
	"libcublas.so.13", "libcublas.so.12",
	"/usr/local/cuda/lib64/libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so.12",
}

func openLibrary(path string) (uintptr, error) { return purego.Dlopen(path, purego.RTLD_NOW) }
