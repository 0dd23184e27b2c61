package main

import (
	"errors"
	"fmt"

	"github.com/ebitengine/purego"
)

// cublas holds the few functions of the library that this example calls. Each
// returns a cublasStatus_t, which is 0 on success.
type cublas struct {
	create       func(handle *uintptr) int32
	destroy      func(handle uintptr) int32
	setStream    func(handle, stream uintptr) int32
	setWorkspace func(handle, workspace, bytes uintptr) int32
	sgemm        func(handle uintptr, transposeA, transposeB, m, n, k int32,
		alpha *float32, a uintptr, strideA int32, b uintptr, strideB int32,
		beta *float32, c uintptr, strideC int32) int32
}

// loadCublas loads the first of paths that it can.
func loadCublas(paths []string) (*cublas, error) {
	var errs []error
	for _, path := range paths {
		library, err := openLibrary(path)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		c := new(cublas)
		purego.RegisterLibFunc(&c.create, library, "cublasCreate_v2")
		purego.RegisterLibFunc(&c.destroy, library, "cublasDestroy_v2")
		purego.RegisterLibFunc(&c.setStream, library, "cublasSetStream_v2")
		purego.RegisterLibFunc(&c.setWorkspace, library, "cublasSetWorkspace_v2")
		purego.RegisterLibFunc(&c.sgemm, library, "cublasSgemm_v2")
		return c, nil
	}
	return nil, fmt.Errorf("no cuBLAS; install it, or give its path with -lib: %w", errors.Join(errs...))
}

func status(call string, code int32) error {
	if code != 0 {
		return fmt.Errorf("%s failed with status %d", call, code)
	}
	return nil
}
