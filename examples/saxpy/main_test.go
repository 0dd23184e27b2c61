package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestRun(t *testing.T) {
	for device, file := range map[string]string{"cuda": "saxpy.cu", "opencl": "saxpy.cl"} {
		t.Run(device, func(t *testing.T) {
			dev, err := kf.Open(t.Context(), device)
			testenv.Need(t, device, err)
			defer dev.Close()
			if err := run(t.Context(), io.Discard, device, ""); err != nil {
				t.Error(err)
			}

			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			wrong := filepath.Join(t.TempDir(), file)
			if err := os.WriteFile(wrong, []byte(strings.Replace(string(source), "+ y[i]", "- y[i]", 1)), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := run(t.Context(), io.Discard, "", wrong); err == nil || err.Error() != "y[0] is -1, want 1" {
				t.Errorf("a kernel that subtracts gave %v", err)
			}
		})
	}
}
