package kernflow_test

import (
	"errors"
	"slices"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

const scaleSource = `__device__ int calls;
__global__ void scale(float a, const float* x, float* y) { *y = a * N * *x; }`

func compileFor(t *testing.T, p *kf.Program, target, compiler string) *kf.Binary {
	t.Helper()
	b, err := kf.Compile(t.Context(), p, target)
	if errors.Is(err, kf.ErrUnsupported) {
		testenv.Need(t, compiler, err)
	} else if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestCompileNeedsNoDevice(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE", "off")
	for _, c := range []struct {
		language         kf.Language
		target, compiler string
	}{{kf.CUDA, "sm_90", "nvrtc"}, {kf.HIP, "gfx942", "hiprtc"}} {
		t.Run(c.target, func(t *testing.T) {
			p := kf.NewProgram(c.language, scaleSource)
			b := compileFor(t, p.With(kf.Define("N", 2)), c.target, c.compiler)
			if k := b.Kernels[0]; k.String() != "scale(float a, const float* x, float* y)" || k.Registers == 0 || b.Globals[0].Name != "calls" {
				t.Errorf("kernel %v with %d registers, and globals %v", k, k.Registers, b.Globals)
			}
			_, err := kf.Compile(t.Context(), p, c.target)
			if failure, ok := errors.AsType[*kf.CompileError](err); !ok || failure.Diagnostics[0].File != p.Name() || failure.Diagnostics[0].Line != 2 {
				t.Errorf("with N undefined: %v", err)
			}
		})
	}
}

func TestCacheExplainsTrimsAndClears(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	p := kf.NewProgram(kf.CUDA, scaleSource, kf.Define("N", 1))
	for _, variant := range []*kf.Program{p, p.With(kf.Define("M", 1), kf.Define("O", 1)), p, p.With(kf.Define("N", 2))} {
		compileFor(t, variant, "sm_90", "nvrtc")
	}
	cache := kf.OpenCache("")
	entries, err := cache.List()
	if err != nil || len(entries) != 3 || entries[0].Target != "sm_90" {
		t.Fatalf("entries %v, error %v", entries, err)
	}
	for _, which := range []string{"", p.Name(), entries[0].Key[:8]} {
		miss, err := cache.Why(which)
		if err != nil || !slices.Equal(miss.Changes, []kf.CacheChange{{Input: "define N", Old: "1", New: "2"}}) {
			t.Errorf("Why(%q) gave %+v and %v", which, miss, err)
		}
	}
	if first, err := cache.Why(entries[2].Key); err != nil || first.Nearest != nil {
		t.Errorf("the first entry gave %+v and %v", first, err)
	}
	if removed, err := cache.Trim(entries[0].Bytes); err != nil || removed.Entries != 2 {
		t.Errorf("Trim gave %v and %v", removed, err)
	}
	if removed, err := cache.Clear(); err != nil || removed != (kf.CacheRemoval{Entries: 1, Bytes: entries[0].Bytes}) {
		t.Errorf("Clear gave %v and %v", removed, err)
	}
	if _, err := cache.Why(""); err == nil {
		t.Error("an empty cache explained an entry")
	}
}
