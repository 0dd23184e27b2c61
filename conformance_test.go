package kernflow_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/conformance"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestConformance runs the suite on every device of this machine, or on the one
// that $KERNFLOW_DEVICE names.
func TestConformance(t *testing.T) {
	running := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, running) })

	if spec := os.Getenv("KERNFLOW_DEVICE"); spec != "" {
		t.Run(spec, func(t *testing.T) { conformance.Run(t, opener(spec)) })
		return
	}
	devices, err := kf.Devices(t.Context())
	if err != nil {
		t.Log(err)
	}
	for _, backend := range []string{"cpu", "opencl", "cuda"} {
		if !slices.ContainsFunc(devices, func(d kf.DeviceInfo) bool { return d.Backend == backend }) {
			t.Run(backend, func(t *testing.T) { testenv.Need(t, backend, whyMissing(t.Context(), backend)) })
		}
	}
	for _, d := range devices {
		t.Run(d.Spec, func(t *testing.T) {
			if d.Backend == "opencl" {
				testenv.NeedTier(t, testenv.Default)
			}
			conformance.Run(t, opener(d.Spec))
		})
	}
}

func opener(spec string) conformance.Opener {
	return func(ctx context.Context, s conformance.Settings) (*kf.Device, error) {
		return kf.Open(ctx, spec, s.Options()...)
	}
}

func whyMissing(ctx context.Context, backend string) error {
	dev, err := kf.Open(ctx, backend)
	if err != nil {
		return err
	}
	defer dev.Close()
	return fmt.Errorf("Devices does not list %s, although it opens", backend)
}
