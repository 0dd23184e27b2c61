// Package device is the executor for a device of this process. It holds what all back
// ends share: the memory pool, loaded modules, plans, and native graphs that are patched
// from launch to launch.
package device

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/backend/cuda"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/backend/opencl"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain/cache"
)

// Config is how a device is opened. The root package's options set it.
type Config struct {
	// CacheDir is as for cache.Open. Shared, if set, stands behind that cache.
	CacheDir string
	Shared   cache.Shared
	// Checks turns on bounds checks and guard zones, for ops but not for graphs.
	Checks bool
	// Passes is for the graphs that are lowered for the device.
	Passes op.Passes
	// Connect opens the executor: Open, unless an option replaces it. It is given the
	// other fields as all the options have left them.
	Connect func(spec string, cfg Config) (op.Executor, error)
	// MaxBytes, if set, says how much the executor may hold of a device with so much
	// memory: buffers, temporaries and pooled blocks together. Info then gives that.
	MaxBytes func(deviceBytes int64) int64
}

// Backends names the kinds of device, best first.
var Backends = []string{"cuda", "opencl", "cpu"}

var backends = map[string]driver.Backend{"cuda": cuda.Backend, "opencl": opencl.Backend, "cpu": cpu.Backend}

// List returns the devices of one of Backends, or says why it has none.
func List(backend string) ([]op.DeviceInfo, error) { return backends[backend].Devices() }

// Open opens the device that spec names: "cuda", "opencl:1" and so on. The empty
// spec means $KERNFLOW_DEVICE, or else the best device here.
func Open(spec string, cfg Config) (*Executor, error) {
	if spec == "" {
		spec = os.Getenv("KERNFLOW_DEVICE")
	}
	if spec == "" {
		var err error
		if spec, err = best(); err != nil {
			return nil, err
		}
	}
	name, number, numbered := strings.Cut(spec, ":")
	index, err := strconv.Atoi(number)
	badIndex := numbered && (err != nil || index < 0)
	if backends[name] == nil || badIndex {
		const want = `"cuda", "opencl" or "cpu", and an index if need be, as in "cuda:1"`
		return nil, fmt.Errorf("%w: %q: want %s", op.ErrNoDevice, spec, want)
	}
	return New(backends[name], index, cfg)
}

// best passes over a back end only if it has no GPU, not if it is broken.
func best() (string, error) {
	for _, name := range Backends[:len(Backends)-1] {
		devices, err := List(name)
		if err != nil && !errors.Is(err, op.ErrNoDevice) {
			return "", err
		}
		if i := slices.IndexFunc(devices, func(d op.DeviceInfo) bool { return d.GPU }); i >= 0 {
			return devices[i].Spec, nil
		}
	}
	return "cpu", nil
}
