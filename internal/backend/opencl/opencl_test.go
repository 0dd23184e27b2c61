package opencl

import (
	"errors"
	"regexp"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) { drivertest.Main(m) }

func devices(t testing.TB) []op.DeviceInfo {
	infos, err := Backend.Devices()
	testenv.Need(t, "opencl", err)
	return infos
}

func onEachDevice(t *testing.T, test func(t *testing.T, index int)) {
	for index, info := range devices(t) {
		t.Run(info.Spec, func(t *testing.T) { test(t, index) })
	}
}

func TestData(t *testing.T) {
	onEachDevice(t, func(t *testing.T, index int) { drivertest.RunData(t, Backend, index) })
}

func TestKernels(t *testing.T) {
	onEachDevice(t, func(t *testing.T, index int) { drivertest.RunKernels(t, Backend, index) })
}

func TestListing(t *testing.T) {
	infos, uuid := devices(t), regexp.MustCompile(`^$|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	for i, info := range infos {
		if i > 0 && info.GPU && !infos[i-1].GPU || !uuid.MatchString(info.UUID) || info.MaxParamBytes < 256 || info.MaxSharedBytes == 0 {
			t.Errorf("%+v", info)
		}
	}
}

func TestStatuses(t *testing.T) {
	c := &context{hardware: new(hardware)}
	if err := c.check("call", outOfResources); err == nil || errors.Is(err, op.ErrDeviceLost) {
		t.Errorf("a refused launch gave %v", err)
	}
	if err := c.checkWait("call", allocationFailure); !errors.Is(err, op.ErrOutOfMemory) {
		t.Errorf("a failed allocation gave %v", err)
	}
	fault := c.checkWait("wait", outOfResources)
	if later := c.check("call", -34); !errors.Is(fault, op.ErrDeviceLost) || !errors.Is(later, fault) {
		t.Errorf("a fault gave %v, and then %v", fault, later)
	}
}

func Benchmark(b *testing.B) {
	devices(b)
	drivertest.Benchmark(b, Backend, 0)
}
