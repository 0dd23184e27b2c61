package remote_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/conformance"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/remote"
)

// TestConformance runs the suite through a server process, on every device of this
// machine or on the one that $KERNFLOW_DEVICE names.
func TestConformance(t *testing.T) {
	running := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, running) })
	url := start(t, "server").said
	run := func(spec string) {
		t.Run(spec, func(t *testing.T) {
			conformance.Run(t, func(ctx context.Context, s conformance.Settings) (*kf.Device, error) {
				return remote.Open(ctx, url, spec, remote.WithDeviceOptions(s.Options()...))
			})
		})
	}
	if spec := os.Getenv("KERNFLOW_DEVICE"); spec != "" {
		run(spec)
		return
	}
	devices := must(remote.Devices(t.Context(), url))
	for _, backend := range []string{"cpu", "opencl", "cuda"} {
		if !slices.ContainsFunc(devices, func(d kf.DeviceInfo) bool { return d.Backend == backend }) {
			t.Run(backend, func(t *testing.T) { testenv.Need(t, backend, errors.New("the server lists no such device")) })
		}
	}
	for _, d := range devices {
		run(d.Spec)
	}
}
