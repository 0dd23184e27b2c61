package cuda

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/kernflow/kernflow/internal/compile"
	"github.com/kernflow/kernflow/internal/dl"
	"github.com/kernflow/kernflow/internal/driver"
	"github.com/kernflow/kernflow/internal/ir"
	"github.com/kernflow/kernflow/internal/testenv"
)

// These tests run on testdata/driver.cpp. The conformance suite covers real GPUs.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kernflow-cuda")
	if err != nil {
		panic(err)
	}
	libraryName = filepath.Join(dir, "libcuda.so")
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}))
}

func findHeaders() (string, error) {
	root := cmp.Or(os.Getenv("CUDA_PATH"), "/usr/local/cuda")
	for _, pattern := range []string{"include/cuda.h", "targets/*/include/cuda.h"} {
		if found, _ := filepath.Glob(filepath.Join(root, pattern)); found != nil {
			_, err := exec.LookPath("c++")
			return filepath.Dir(found[0]), err
		}
	}
	return "", fmt.Errorf("no cuda.h in %s", root)
}

var buildFake = sync.OnceValues(func() (*dl.Library, error) {
	include, _ := findHeaders()
	out, err := exec.Command("c++", "-std=c++17", "-shared", "-fPIC", "-I", include, "-o", libraryName, "testdata/driver.cpp").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	return dl.Open(libraryName)
})

// rig is an open device with a queue and a module. It fails the test if closing
// it leaves any of the driver's objects behind.
type rig struct {
	*testing.T
	fake   *dl.Library
	device driver.Device
	queue  driver.GraphQueue
	module driver.Module
}

func newRig(t *testing.T) *rig {
	_, err := findHeaders()
	testenv.Need(t, "cuda-headers", err)
	r := &rig{T: t, fake: must(buildFake())}
	r.device = must(Backend.Open(0, nil))
	r.queue = must(r.device.NewQueue()).(driver.GraphQueue)
	r.module = must(r.device.Load(&compile.Binary{Code: []byte(" vprintf")[1:]}))
	t.Cleanup(func() {
		r.module.Close()
		r.ok(r.queue.Close())
		r.ok(r.device.Close())
		if live := int32(r.fake.Lookup("fakeLive").Fast()); live != 0 {
			t.Errorf("%d objects of the driver leaked", live)
		}
	})
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) alloc(bytes int64) driver.Pointer {
	base := must(r.device.Alloc(bytes))
	r.Cleanup(func() { r.device.Free(base, bytes) })
	return driver.Pointer{Base: base}
}

// launch describes one thread of a kernel whose arguments each take 8 bytes.
func (r *rig) launch(name string, args ...uint64) driver.Launch {
	sig := &ir.Signature{Name: name, Symbol: name}
	l := driver.Launch{Blocks: [3]uint32{1, 1, 1}, Threads: [3]uint32{1, 1, 1}}
	for _, arg := range args {
		sig.Params = append(sig.Params, ir.Param{Offset: int32(len(l.Params))})
		l.Params = binary.NativeEndian.AppendUint64(l.Params, arg)
	}
	l.Function = must(r.module.Function(sig))
	return l
}

func (r *rig) add(p driver.Pointer, amount uint64) driver.Launch {
	return r.launch("add", uint64(address(p)), amount)
}

func (r *rig) expect(p driver.Pointer, want uint32) {
	r.Helper()
	var b [4]byte
	r.ok(r.queue.Download(b[:], p))
	if got := binary.NativeEndian.Uint32(b[:]); got != want {
		r.Errorf("memory holds %d, want %d", got, want)
	}
}
