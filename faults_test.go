package kernflow_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/backend/cuda"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/backend/opencl"
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/conformance"
	"github.com/kernflow/kernflow/internal/testing/faulty"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

// through opens the first device of b, whatever the spec.
func through(b driver.Backend) kf.Option {
	return func(c *device.Config) {
		c.Connect = func(_ string, c device.Config) (op.Executor, error) {
			return device.New(b, 0, c)
		}
	}
}

// onEachBackend runs test on the first device of each back end that is here.
func onEachBackend(t *testing.T, test func(*testing.T, driver.Backend)) {
	for name, b := range map[string]driver.Backend{"cpu": cpu.Backend, "opencl": opencl.Backend, "cuda": cuda.Backend} {
		if only := os.Getenv("KERNFLOW_DEVICE"); only == "" || strings.HasPrefix(only, name) {
			t.Run(name, func(t *testing.T) {
				if name == "opencl" {
					testenv.NeedTier(t, testenv.Default)
				}
				_, err := b.Devices()
				testenv.Need(t, name, err)
				test(t, b)
			})
		}
	}
}

var (
	addTo     = kf.For("addTo", "int a, int& x", "x += a;")
	totalOf   = kf.For("totalOf", "const int& x, sum int& total", "total += x;")
	countDown = kf.For("countDown", "int& left", "left--;")
)

// A tour uses every feature. It goes on after an error, as a careless program would,
// and notes any result that is wrong although no error came with it.
type tour struct {
	ctx         context.Context
	errs, wrong []error
}

func (p *tour) ok(err error) bool {
	p.errs = append(p.errs, err)
	return err == nil
}

func (p *tour) expect(b *kf.Buffer[int32], want int32) {
	if got, err := b.Read(p.ctx); p.ok(err) && slices.ContainsFunc(got, func(x int32) bool { return x != want }) {
		p.wrong = append(p.wrong, fmt.Errorf("a buffer starts with %d, want %d throughout", got[0], want))
	}
}

func (p *tour) run(b driver.Backend) {
	const n = 20_000
	var devices [2]*kf.Device
	for i := range devices {
		dev, err := kf.Open(p.ctx, "", through(b))
		if !p.ok(err) {
			return
		}
		defer func() { p.ok(dev.Close()) }()
		devices[i] = dev
	}
	dev := devices[0]
	x, err1 := kf.FromSlice(dev, make([]int32, n))
	total, err2 := kf.Alloc[int32](dev, 1)
	left, err3 := kf.Alloc[int32](dev, 1)
	far, err4 := kf.Alloc[int32](devices[1], n)
	stream, err5 := dev.NewStream()
	if !p.ok(errors.Join(err1, err2, err3, err4, err5)) {
		return
	}
	a, scratch, host := kf.NewVar("a", 1), kf.Temp[int32](n), make([]int32, 1)
	g := kf.NewGraph("all",
		kf.Fill(left, 3), kf.While(left, 9, addTo.Each(a, x), countDown.Each(left)),
		kf.If(left, nil, addTo.Each(1, x)), kf.Copy(scratch, x), totalOf.Each(scratch, total))
	for round := range 3 {
		a.Set(round)
		dev.Do(g)
	}
	p.expect(total, 12*n)

	trace, event := dev.StartTrace(), kf.NewEvent("event")
	stream.Do(kf.Copy(x.Slice(1, n), x.Slice(0, n-1)), kf.Record(event, x))
	dev.Do(kf.Await(event, x), kf.Repeat(2,
		kf.Download(host, x.Slice(0, 1)),
		kf.Host("double", func(context.Context) error { host[0] *= 2; return nil }, host),
		kf.Upload(left, host), kf.Dynamic("add", func(*kf.Scope) kf.Op { return addTo.Each(left, x) })))
	p.ok(trace.Stop(p.ctx, io.Discard))
	stream.Do(slices.Repeat([]kf.Op{addTo.Each(1, x)}, 20)...)
	dev.Do(kf.Copy(far, x))
	p.expect(far, 128)
	p.ok(errors.Join(g.Close(), x.Close(), stream.Close(), dev.Sync(p.ctx)))
}

func TestEveryDriverCallMayFail(t *testing.T) {
	onEachBackend(t, func(t *testing.T, b driver.Backend) {
		// Each tour loads its kernels afresh, which is slow on PoCL.
		stride := int64(1)
		tier := testenv.CurrentTier()
		if tier == testenv.Short || tier == testenv.Default && b == opencl.Backend {
			stride = 7
		}
		for n := int64(1); ; n += stride {
			running := goleak.IgnoreCurrent()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			broken, p := &faulty.Backend{Backend: b, FailAt: n}, tour{ctx: ctx}
			p.run(broken)
			cancel()
			for _, err := range p.errs {
				if err != nil && !errors.Is(err, faulty.ErrInjected) {
					t.Errorf("call %d: an error has lost its cause: %v", n, err)
				}
			}
			if len(p.wrong) > 0 || broken.Held.Load() != 0 || broken.Modules.Load() != 0 {
				t.Errorf("call %d (%v): %d things and %d modules leaked; wrong results: %v",
					n, errors.Join(p.errs...), broken.Held.Load(), broken.Modules.Load(), p.wrong)
			}
			goleak.VerifyNone(t, running)
			if t.Failed() || broken.Calls.Load() < n {
				t.Logf("failed one call in %d, up to call %d", stride, n)
				return
			}
		}
	})
}

// Before driver 12.4 CUDA has no conditional nodes, and before sm_90 no early launch.
func TestConformanceOfOlderCUDA(t *testing.T) {
	_, err := cuda.Backend.Devices()
	testenv.Need(t, "cuda", err)
	older := &faulty.Backend{Backend: cuda.Backend, Limit: func(t *driver.Traits) {
		t.Conditionals, t.Early = false, false
	}}
	conformance.Run(t, func(ctx context.Context, s conformance.Settings) (*kf.Device, error) {
		return kf.Open(ctx, "", append(s.Options(), through(older))...)
	})
}

// A fault ends CUDA for the whole process, so the test runs in one of its own.
func TestCUDAFaultReachesEveryWaiter(t *testing.T) {
	const inChild = "KERNFLOW_TEST_FAULT"
	dev, err := kf.Open(t.Context(), "cuda")
	testenv.Need(t, "cuda", err)
	defer dev.Close()
	if child, _ := strconv.ParseBool(os.Getenv(inChild)); !child {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=1m")
		cmd.Env = append(os.Environ(), inChild+"=1")
		if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	x, err := kf.Alloc[int32](dev, 64)
	check(t, err)
	stream, err := dev.NewStream()
	check(t, err)
	wild := kf.For("wild", "int* x", "x[(i + 1) << 40] = 1;")
	futures := []*kf.Future{dev.Do(wild.Over(kf.D1(64), x))}
	for range 8 {
		futures = append(futures, stream.Do(addTo.Each(1, x)), dev.Do(kf.NewGraph("later", addTo.Each(1, x))))
	}
	errs := make(chan error)
	for _, f := range futures {
		go func() { errs <- f.Wait(t.Context()) }()
	}
	for range futures {
		if err := <-errs; !errors.Is(err, kf.ErrDeviceLost) {
			t.Errorf("a waiter got %v, want ErrDeviceLost", err)
		}
	}
	if err := x.Write(t.Context(), make([]int32, 64)); !errors.Is(err, kf.ErrDeviceLost) {
		t.Errorf("later work got %v, want ErrDeviceLost", err)
	}
}
