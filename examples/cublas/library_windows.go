package main

import "syscall"

var libraryNames = []string{"cublas64_13.dll", "cublas64_12.dll"}

func openLibrary(path string) (uintptr, error) {
	handle, err := syscall.LoadLibrary(path)
	return uintptr(handle), err
}
