package kernflow_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func ExampleSettings_Args() {
	settings := kf.Settings{kf.Define("TILE", 16), kf.Define("FAST", nil), kf.Flag("maxrregcount", "32")}
	fmt.Println(settings.Args(kf.DialectNVRTC))
	fmt.Println(settings[:2].Args(kf.DialectGCNAsm))
	fmt.Println(settings[:1].Args(func(s kf.Setting) ([]string, error) {
		return []string{"/D" + s.Name + "#" + s.Value}, nil
	}))
	// Output:
	// [-DFAST -DTILE=16 -maxrregcount 32] <nil>
	// [-Wa,-defsym,FAST -Wa,-defsym,TILE=16] <nil>
	// [/DTILE#16] <nil>
}

func TestProgramVariants(t *testing.T) {
	fsys := fstest.MapFS{"k/a.cl": {Data: []byte("#include \"b.h\"\r\n")}, "k/b.h": {Data: []byte("b")}}
	p, err := kf.LoadProgram(fsys, "k/a.cl", kf.Define("N", 1), kf.Define("M", true))
	if err != nil {
		t.Fatal(err)
	}
	fsys["k/b.h"].Data = []byte("changed")
	variant := p.With(kf.Define("N", 2))
	if want := (kf.Settings{kf.Define("M", true), kf.Define("N", 2)}); !slices.Equal(variant.Settings(), want) {
		t.Errorf("settings %v", variant.Settings())
	}
	if variant.Hash() == p.Hash() || variant.With(kf.Define("N", 1)).Hash() != p.Hash() {
		t.Error("the hash does not follow the settings")
	}
	want := map[string]string{"k/a.cl": "#include \"b.h\"\n", "k/b.h": "b"}
	if variant.Language() != kf.OpenCL || variant.Source() != want[variant.Name()] || !maps.Equal(variant.Files(), want) {
		t.Errorf("%v, with files %q", variant.Language(), variant.Files())
	}
}

func TestBadProgramsFailAtFirstUse(t *testing.T) {
	good := kf.NewProgram(kf.CUDA, "")
	for want, p := range map[string]*kf.Program{
		`define "N": want nil, a bool, a number or a string, got []int`: good.With(kf.Define("N", []int{1})).With(),
		`define "N" is given twice`:                                     kf.NewProgram(kf.CUDA, "", kf.Define("N", 1), kf.Define("N", 2)),
		`flag "f": want at most one value`:                              good.With(kf.Flag("f", "a", "b")),
		"CUDA, OpenCL or HIP":                                           kf.NewProgram(0, ""),
		"NUL":                                                           kf.NewProgram(kf.CUDA, "\x00"),
	} {
		if _, err := kf.Compile(t.Context(), p, "sm_90"); err == nil || !strings.Contains(err.Error(), want) || !errors.Is(err, p.Err()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDefinesAreExactInOpenCL(t *testing.T) {
	dev, err := kf.Open(t.Context(), "opencl", kf.WithCacheDir("off"))
	testenv.Need(t, "opencl", err)
	defer dev.Close()
	p := kf.NewProgram(kf.OpenCL, `kernel void k(global ulong* y) {
			y[0] = BIG; y[1] = LEAST; y[2] = 1-NEGATIVE; y[3] = as_uint(TINY); y[4] = as_uint(INF); y[5] = isnan(NOT);
			y[6] = sizeof(BIG) + sizeof(LEAST); SUM
		}`,
		kf.Define("BIG", uint64(math.MaxUint64)), kf.Define("LEAST", int64(math.MinInt64)), kf.Define("NEGATIVE", -2),
		kf.Define("TINY", float32(1e-8)), kf.Define("INF", float32(math.Inf(-1))), kf.Define("NOT", float32(math.NaN())),
		kf.Define("SUM", "#pragma unroll\nfor (int i = 0; i < 4; i++) // of four\n  y[7] += i;"))
	want := []uint64{math.MaxUint64, 1 << 63, 3, uint64(math.Float32bits(1e-8)), 0xff800000, 1, 16, 6}
	y, got := kf.Temp[uint64](len(want)), make([]uint64, len(want))
	one := kf.Grid{Blocks: kf.D1(1), Threads: kf.D1(1)}
	if err := dev.Do(p.Kernel("k").Launch(one, y), kf.Download(got, y)).Wait(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x and %v, want %x", got, err, want)
	}
}
