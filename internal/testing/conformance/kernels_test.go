package conformance

import (
	"errors"
	"os"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

// The suite's own CUDA files are otherwise compiled only where there is a GPU.
func TestCUDAFilesCompile(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	for path, kernels := range map[string][]string{
		"kernels/plain.cu":     {"saxpy", "affine", "widths", "visit", "reverse", "dawdle"},
		"kernels/templates.cu": {"outer::inner::scale<int, 2>", "outer::inner::scale<double, 10>", "outer::report"},
		"random/opaque.cu":     {"mirror"},
	} {
		p, err := kf.LoadProgram(os.DirFS("."), path)
		if err != nil {
			t.Fatal(err)
		}
		_, err = kf.Compile(t.Context(), p, "sm_90", kernels...)
		if errors.Is(err, kf.ErrUnsupported) {
			testenv.Need(t, "nvrtc", err)
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
