package main

import (
	"errors"
	"io"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestRun(t *testing.T) {
	testenv.NeedTier(t, testenv.Default)
	for _, device := range []string{"cuda", "opencl"} {
		t.Run(device, func(t *testing.T) {
			dev, err := kf.Open(t.Context(), device)
			testenv.Need(t, device, err)
			defer dev.Close()
			for _, p := range []problem{{m: 37, n: 70, k: 45, tile: 16}, {m: 1, n: 8, k: 1, tile: 8}} {
				if err := run(t.Context(), io.Discard, device, p); err != nil {
					t.Errorf("%+v: %v", p, err)
				}
			}
		})
	}
}

func TestCheckFindsAWrongElement(t *testing.T) {
	p, a, b := problem{m: 1, n: 2, k: 2}, []float32{1, 2}, []float32{3, 4, 5, 6}
	if err := p.check(a, b, []float32{13, 8}); err != nil {
		t.Error(err)
	}
	if p.check(a, b, []float32{13, 16}) == nil {
		t.Error("a product with no gain passed")
	}
}

func TestCUDACompilesWithNoGPU(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE", "off")
	program, err := cudaProgram()
	if err != nil {
		t.Fatal(err)
	}
	b, err := kf.Compile(t.Context(), program, "sm_90", cudaKernel(16))
	if errors.Is(err, kf.ErrUnsupported) {
		testenv.Need(t, "nvrtc", err)
	} else if err != nil {
		t.Fatal(err)
	}
	if b.Kernels[0].SharedBytes != 2*16*16*4 || len(b.Globals) != 1 || b.Globals[0].Bytes != int64(4*len(gains)) {
		t.Errorf("kernels %+v, globals %+v", b.Kernels, b.Globals)
	}
}
