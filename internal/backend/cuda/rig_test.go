package cuda

import (
	"cmp"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/internal/toolchain"
)

//go:embed testdata/kernels.cu
var kernelSource string

// realDriver says that the tests run on a GPU, and not on testdata/driver.cpp.
var realDriver bool

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "kernflow-cuda"))
	defer os.RemoveAll(dir)
	if _, err := dl.Open(libraryName); err == nil {
		realDriver = true
	} else {
		libraryName = filepath.Join(dir, "libcuda.so")
	}
	drivertest.Main(m)
}

func needDriver(t testing.TB) {
	if realDriver {
		_, err := Backend.Devices()
		testenv.Need(t, "cuda", err)
		return
	}
	_, err := findHeaders()
	testenv.Need(t, "cuda-headers", err)
	must(buildFake())
}

func needGPU(t testing.TB) {
	if !realDriver {
		testenv.Need(t, "cuda", op.ErrNoDevice)
	}
	needDriver(t)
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

// rig is an open device with a queue and a module. On the fake driver, it fails the
// test if closing it leaves any of the driver's objects behind.
type rig struct {
	*drivertest.Rig
	queue  driver.GraphQueue
	module driver.Module
}

func newRig(t *testing.T) *rig {
	needDriver(t)
	t.Cleanup(func() {
		goleak.VerifyNone(t)
		if !realDriver && int32(askFake("fakeLive")) != 0 {
			t.Error("some of the driver's objects leaked")
		}
	})
	r := &rig{Rig: drivertest.Open(t, Backend, 0)}
	code := &toolchain.Binary{Code: []byte(" vprintf")[1:]}
	if realDriver {
		code = must(r.Compile(&op.Program{Language: op.CUDA, Name: "kernels.cu", Source: kernelSource, Generated: true}))
	}
	r.queue, r.module = r.Queue.(driver.GraphQueue), r.Load(code)
	return r
}

func newFakeRig(t *testing.T) *rig {
	if realDriver {
		t.Skip("needs the fake driver")
	}
	return newRig(t)
}

func askFake(function string) uintptr { return must(buildFake()).Lookup(function).Fast() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// alloc returns zeroed memory.
func (r *rig) alloc(bytes int64) driver.Pointer {
	p := r.Alloc(bytes).Pointer
	r.Must(errors.Join(r.queue.Set(p, 0, bytes), drivertest.Finish(r.queue)))
	return p
}

// launch describes one thread of a kernel whose arguments each take 8 bytes.
func (r *rig) launch(name string, args ...uint64) driver.Launch {
	sig := &op.Signature{Name: name, Symbol: name}
	l := driver.Launch{Blocks: [3]uint32{1, 1, 1}, Threads: [3]uint32{1, 1, 1}}
	for _, arg := range args {
		sig.Params = append(sig.Params, op.Param{Offset: int32(len(l.Params))})
		l.Params = binary.NativeEndian.AppendUint64(l.Params, arg)
	}
	l.Function = must(r.module.Function(sig))
	return l
}

func (r *rig) add(p driver.Pointer, amount uint64) driver.Launch {
	return r.launch("add", uint64(p.Address()), amount)
}

func (r *rig) expect(p driver.Pointer, want uint32) {
	r.Helper()
	var b [4]byte
	r.Must(r.queue.Download(b[:], p))
	if got := binary.NativeEndian.Uint32(b[:]); got != want {
		r.Errorf("memory holds %d, want %d", got, want)
	}
}
