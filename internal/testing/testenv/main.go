package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Main is a TestMain that moves every cache of compiled kernels to a temporary folder,
// so that no run depends on an earlier one or writes to the user's folders. Drivers
// read their settings once in a process, so no single test can own them.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "kernflow-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	// The race detector would keep each child process for a second after its end.
	settings := map[string]string{"GORACE": "atexit_sleep_ms=0"}
	for _, name := range []string{"KERNFLOW_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"} {
		settings[name] = filepath.Join(dir, name)
	}
	// PoCL compiles a kernel again for each size of block that it is launched with,
	// which only makes it run faster. The exhaustive tier leaves that on, as users do.
	if !exhaustiveIsSet() {
		settings["POCL_WORK_GROUP_SPECIALIZATION"] = "0"
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
