package cuda

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
)

func TestData(t *testing.T) {
	needDriver(t)
	drivertest.RunData(t, Backend, 0)
}

func TestKernels(t *testing.T) {
	needGPU(t)
	drivertest.RunKernels(t, Backend, 0)
}

func Benchmark(b *testing.B) {
	needGPU(b)
	drivertest.Benchmark(b, Backend, 0)
}

func TestInfo(t *testing.T) {
	r := newFakeRig(t)
	got := must(Backend.Devices())[0]
	want := op.DeviceInfo{
		Spec: "cuda:0", Name: "Fake GPU", UUID: "00112233-4455-6677-8899-aabbccddeeff", Backend: "cuda", GPU: true,
		Memory: 1 << 30, Capability: op.Capability{Major: 9}, Units: 132,
		MaxThreads: 1024, MaxSharedBytes: 200 << 10, MaxParamBytes: 4096,
		Driver: got.Driver, Compiler: got.Compiler, Host: got.Host,
	}
	if got != want || r.Device.Info() != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, err := Backend.Open(1, nil); !errors.Is(err, op.ErrNoDevice) {
		t.Errorf("opening a second GPU: %v", err)
	}
}

func TestErrors(t *testing.T) {
	r := newFakeRig(t)
	if _, err := r.Device.Alloc(1 << 40); !errors.Is(err, op.ErrOutOfMemory) {
		t.Errorf("a huge allocation: %v", err)
	}
	r.Must(r.queue.Launch(new(r.launch("trap"))))
	defer askFake("fakeRecover")
	if err := must(r.queue.Mark()).Wait(); !errors.Is(err, op.ErrDeviceLost) {
		t.Errorf("a fault in a kernel: %v", err)
	}
}

func TestSharedMemoryLimitIsRaised(t *testing.T) {
	r := newFakeRig(t)
	p := r.alloc(4)
	l := r.add(p, 1)
	l.SharedBytes = 199 << 10
	r.Must(r.queue.Launch(&l))
	r.expect(p, 1)
	l.SharedBytes++
	if _, ok := errors.AsType[*op.ArgumentError](r.queue.Launch(&l)); !ok {
		t.Error("too much shared memory was not refused")
	}
}

func TestQueuesKeepOrder(t *testing.T) {
	r := newRig(t)
	a, b := r.alloc(8), r.alloc(8)
	a.Off, b.Off = 4, 4
	other := r.NewQueue()
	r.Must(other.Set(a, 1, 2))
	r.Must(other.Launch(new(r.add(a, 5))))
	r.Must(r.queue.After(other))
	r.Must(r.queue.Copy(b, a, 4))
	r.expect(b, 0x101+5)
}

func TestUploadHasReadPinnedMemory(t *testing.T) {
	r := newRig(t)
	p := r.alloc(4)
	data, free, err := r.Device.AllocHost(4)
	r.Must(err)
	defer free()
	data[0] = 7
	r.Must(r.queue.Upload(p, data))
	data[0] = 8
	r.expect(p, 7)
}

func TestBulkTransfers(t *testing.T) {
	r := newRig(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	var wg sync.WaitGroup
	for i, size := range []int64{1, minChunk, minChunk + 1, 3<<20 + 5, 13 << 20, 20<<20 - 1} {
		a, b := r.alloc(size+3), r.alloc(size+5)
		a.Off, b.Off = 3, 5
		pinned, free, err := r.Device.AllocHost(size)
		r.Must(err)
		defer free()
		wg.Go(func() {
			want, got := make([]byte, size), make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(want)
			err := errors.Join(r.Device.Write(a, want), r.Device.Read(pinned, a), r.Device.Write(b, pinned))
			copied, copyErr := r.Device.CopyFrom(a, r.Device, b, size)
			if err := errors.Join(err, copyErr, r.Device.Read(got, a)); err != nil || !copied || !bytes.Equal(got, want) {
				t.Errorf("%d bytes did not come back: %v", size, err)
			}
		})
	}
	wg.Wait()
	if copied, err := r.Device.CopyFrom(driver.Pointer{}, nil, driver.Pointer{}, 1); copied || err != nil {
		t.Errorf("copying from another back end: %v, %v", copied, err)
	}
}

func TestStampsStayPreciseForDays(t *testing.T) {
	r := newFakeRig(t)
	after := func(c time.Duration) time.Time {
		r.Must(r.queue.Launch(new(r.launch("tick", math.Float64bits(c.Seconds()*1e3)))))
		s := must(r.queue.Stamp())
		r.Must(must(r.queue.Mark()).Wait())
		return must(s.Time())
	}
	start := after(72 * time.Hour)
	if got := after(3 * time.Microsecond).Sub(start); (got - 3*time.Microsecond).Abs() > 10 {
		t.Errorf("3µs measured as %v", got)
	}
}
