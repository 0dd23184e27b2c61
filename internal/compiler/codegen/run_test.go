package codegen

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/backend/opencl"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/internal/toolchain"
)

func TestMain(m *testing.M) { drivertest.Main(m) }

// device runs kernels on Go slices.
type device struct {
	*drivertest.Rig
	target   Target
	compiler toolchain.Compiler
}

// eachDevice also runs the code for GPUs on OpenCL's first device, whatever that
// is: without a GPU, nothing else runs it.
func eachDevice(t *testing.T, test func(t *testing.T, d *device)) {
	for name, target := range map[string]Target{
		"cpu": {Language: op.C}, "opencl": {Language: op.OpenCL}, "opencl as a GPU": {Language: op.OpenCL, GPU: true, MaxThreads: 64},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, openDevice(t, target))
		})
	}
}

func openDevice(t testing.TB, target Target) *device {
	name, backend := "cpu", cpu.Backend
	if target.Language == op.OpenCL {
		testenv.NeedTier(t, testenv.Default)
		name, backend = "opencl", opencl.Backend
	}
	_, err := backend.Devices()
	testenv.Need(t, name, err)
	d := &device{Rig: drivertest.Open(t, backend, 0), target: target}
	if d.Device.Info().GPU && !target.GPU {
		t.Skip("the device is no processor")
	}
	d.compiler, err = d.Device.Compiler()
	testenv.Need(t, name, err)
	return d
}

// A runner launches a kernel with one number or slice for each parameter, and
// returns the number of blocks.
type runner func(args ...any) int32

func (d *device) load(kernels ...*Kernel) []runner {
	p, signatures := d.target.Program(kernels)
	b, err := d.Compile(p)
	d.Must(err)
	module := d.Load(b)
	var runners []runner
	for j, k := range kernels {
		function := d.Kernel(module, signatures[j])
		runners = append(runners, func(args ...any) int32 {
			n, _ := args[0].(int64)
			blocks, threads := d.target.Geometry(k).Grid(n)
			for j, p := range k.Params {
				if p.Address {
					var fetch func()
					args[j], fetch = d.mirror(args[j])
					defer fetch()
				}
			}
			d.Must(d.Queue.Launch(function.Launch(int(blocks), int(threads), args...)))
			d.Must(drivertest.Finish(d.Queue))
			return int32(blocks)
		})
	}
	return runners
}

// mirror copies a slice to the device; fetch copies it back. A slice of odd
// length gets memory that is not aligned for vectors.
func (d *device) mirror(slice any) (m driver.Memory, fetch func()) {
	data, err := binary.Append(nil, binary.NativeEndian, slice)
	d.Must(err)
	size := int64(len(data))
	if m = d.Alloc(size + 16); size == 0 {
		return m, func() {}
	}
	m.Off, m.Len = size&-size%16, size
	d.Must(d.Device.Write(m.Pointer, data))
	return m, func() {
		d.Must(d.Device.Read(data, m.Pointer))
		_, err := binary.Decode(data, binary.NativeEndian, slice)
		d.Must(err)
	}
}

func over(n int, args ...any) []any {
	return append([]any{int64(n), int32(n), int32(1), int32(1)}, args...)
}

func randoms[T float32 | float64](n int) []T {
	random, values := rand.New(rand.NewPCG(1, uint64(n))), make([]T, n)
	for j := range values {
		values[j] = T(random.Float64())
	}
	return values
}

func TestFusedAndSerialAgree(t *testing.T) {
	dear := mustFor("dear", "float& y", "for (int k = 0; k < 2; k++) y = -y;")
	eachDevice(t, func(t *testing.T, d *device) {
		run := d.load(fuse(axpy), fuse(total), finishing(emptyKernel(), total),
			guarded(finishing(fuse(axpy, total), total)), fuse(dear, total), guarded(fuse(axpy)))
		for _, n := range []int{0, 1, 1000, 4096, 70001, 300000} {
			x, want := randoms[float32](n), randoms[float32](n)
			y, fused, masked, exact := slices.Clone(want), slices.Clone(want), slices.Clone(want), 0.0
			for j := range want {
				want[j] += float32(0.3 * x[j])
				exact += float64(want[j])
			}
			partials, sums := make([]float32, mostPartials), make([]float32, 4)
			run[0](over(n, float32(0.3), x, y)...)
			blocks := run[1](over(n, y, partials)...)
			for _, guard := range []int32{0, 1} {
				run[5](over(n, float32(0.3), x, masked, []int32{guard})...)
			}
			next := make([]float32, mostPartials)
			blocks = run[3](over(n, float32(0.3), x, fused, next, partials, blocks, sums[0:1], []int32{1})...)
			run[2](next, blocks, sums[1:2])
			run[2](partials, run[4](over(n, y, partials)...), sums[2:3])
			if !slices.Equal(y, want) || !slices.Equal(fused, want) || !slices.Equal(masked, want) {
				t.Errorf("n = %d: wrong elements", n)
			}
			if sums[1] != sums[0] || sums[2] != sums[0] || math.Abs(float64(sums[0])-exact) > 3e-7*exact {
				t.Errorf("n = %d: sums %v, want all equal and near %v", n, sums[:3], exact)
			}
		}
	})
}

func TestAxes(t *testing.T) {
	place := mustFor("place", "int& y, const int* u, sum int64_t& s", "y = u[(iz*ny + iy)*nx + ix] + 7*iy + 100*iz; s += y;")
	eachDevice(t, func(t *testing.T, d *device) {
		run := d.load(fuse(place), finishing(emptyKernel(), place))
		for _, size := range [][3]int32{{1, 300, 2}, {129, 67, 9}, {1000, 3, 1}} {
			nx, ny, n := size[0], size[1], size[0]*size[1]*size[2]
			y, u, want, sum := make([]int32, n), make([]int32, n), make([]int32, n), int64(0)
			for j := range n {
				u[j], want[j] = 3*j, 3*j+7*(j/nx%ny)+100*(j/nx/ny)
				sum += int64(want[j])
			}
			partials, got := make([]int64, mostPartials), make([]int64, 1)
			run[1](partials, run[0](int64(n), nx, ny, size[2], y, u, partials), got)
			if !slices.Equal(y, want) || got[0] != sum {
				t.Errorf("%v: wrong elements, or sum %d for %d", size, got[0], sum)
			}
		}
	})
}

func TestHalves(t *testing.T) {
	scale := mustFor("scale", "float a, half& y, half* v", "y *= a; v[i] *= a;")
	eachDevice(t, func(t *testing.T, d *device) {
		run := d.load(fuse(scale))[0]
		for _, a := range []float32{1, 0.5, 1.5, 1.0004883} {
			y := make([]float16.Float16, 1<<16)
			for j := range y {
				y[j] = float16.Float16(j)
			}
			v := slices.Clone(y)
			run(over(len(y), a, y, v)...)
			for j, got := range y {
				want := float16.Fromfloat32(a * float16.Float16(j).Float32())
				if got != v[j] || got.IsNaN() != want.IsNaN() || got != want && !want.IsNaN() {
					t.Fatalf("%v * %#x: got %#x and %#x, want %#x", a, j, got.Bits(), v[j].Bits(), want.Bits())
				}
			}
		}
	})
}

func TestAliasesAtomicsAndChecks(t *testing.T) {
	same := fuse(mustFor("same", "const float& x, float& y", "y = 2*x; { float x = 1; y += x; } y += TWICE;", withDefine("TWICE", "2*x")))
	same.Steps[0].Args[0], same.Arrays[1].Load = same.Steps[0].Args[1], true
	count := mustFor("count", "int shift, float* bins, int64_t* top", "atomic_add(bins + i/2 + shift, 1); atomic_max(&top[0], i);")
	eachDevice(t, func(t *testing.T, d *device) {
		run := d.load(same, checked(fuse(count)))
		y := []float32{1}
		if run[0](over(1, []float32{}, y)...); y[0] != 9 {
			t.Errorf("aliased elements gave %v, want 9", y[0])
		}
		for shift, want := range map[int32][]int64{0: {0, 0, 0, 0}, 3: {1, 1, 4, 4}} {
			bins, top, report := make([]float32, 4), make([]int64, 4), make([]int64, 4)
			run[1](over(4, shift, bins, top, report)...)
			if !slices.Equal(report, want) || bins[shift] != 2 || shift == 0 && top[0] != 3 {
				t.Errorf("shift %d: bins %v, top %d, report %v", shift, bins, top[0], report)
			}
		}
	})
}

func TestLocalsHideAliasedParameters(t *testing.T) {
	// Each body turns 1 into 9, given one element as both x and y.
	bodies := []string{
		"{ float a = 1, x = 7; y += a + x; }",
		"float s = 5; for (int x = 0; x < 3; x++) if (x) s += x; else s += 0; y = x + s;",
		"{ float a[2] = {x * y, 8}, *x = a; y += x[1]; }",
		"{ real x = 4; y += x; } if (x < 0) y = 0; else x > 0 ? y += 4 : 0;",
		"TRIPLE; y = TIMES(x, y);",
	}
	var kernels []*Kernel
	for _, body := range bodies {
		k := fuse(mustFor("same", "const float& x, float& y", body,
			withPrelude("typedef float real;\n#define TRIPLE y = 3*x\n#define TIMES(x, y) \\\n ((x)*(y))")))
		k.Steps[0].Args[0], k.Arrays[1].Load = k.Steps[0].Args[1], true
		kernels = append(kernels, k)
	}
	for j, run := range openDevice(t, Target{Language: op.C}).load(kernels...) {
		y := []float32{1}
		if run(over(1, []float32{}, y)...); y[0] != 9 {
			t.Errorf("%s gave %v, want 9", bodies[j], y[0])
		}
	}
}

func TestChecksSeeThroughMacrosAndPastLocals(t *testing.T) {
	prelude := withPrelude("#define U(k) u[k]\n#define AT(u, k) u[k]")
	run := openDevice(t, Target{Language: op.C}).load(
		checked(fuse(mustFor("macro", "float* u", "float w[9] = {0}; U(i + 1) = AT(w, 8);", prelude))),
		checked(fuse(mustFor("loop", "float* u", "for (int u = 0; u < 2; u++) {} u[i + 1] = 0;", prelude))))
	for j := range run {
		report := make([]int64, 4)
		if run[j](over(4, make([]float32, 4), report)...); !slices.Equal(report, []int64{1, 0, 4, 4}) {
			t.Errorf("kernel %d reported %v", j, report)
		}
	}
}

func TestPlainCMeansTheSameEverywhere(t *testing.T) {
	hash := mustFor("hash", "const uint64_t& x, uint64_t& y", `
		static const unsigned long long odd[1] = {0x94d049bb133111ebull};
		y = (x * MIX >> 32) + (x * odd[0] >> 32) + shift(x);`,
		withDefine("MIX", "0xbf58476d1ce4e5b9ULL"),
		withPrelude("#include <stdint.h>\nuint64_t shift(long long x) { static const int by = 60; return x * 1ULL << by >> by; }"))
	// On a zero from past the end, this would read far outside its table.
	lookup := mustFor("lookup", "const uint64_t& x, uint64_t& y", "y = table[x - 4000000000000] + 12/x;",
		withPrelude("const uint64_t table[2] = {5, 7};"))
	eachDevice(t, func(t *testing.T, d *device) {
		x, y := uint64(12345), make([]uint64, 1)
		d.load(fuse(hash))[0](over(1, []uint64{x}, y)...)
		if want := x*0xbf58476d1ce4e5b9>>32 + x*0x94d049bb133111eb>>32 + x%16; y[0] != want {
			t.Errorf("the hash is %d, want %d", y[0], want)
		}
		if d.load(fuse(lookup))[0](over(1, []uint64{4000000000001}, y)...); y[0] != 7 {
			t.Errorf("the table gave %d, want 7", y[0])
		}
	})
}

func TestOnlyHarmlessStepsRunPastTheEnd(t *testing.T) {
	for _, c := range []struct {
		params, body string
		guarded      bool
	}{
		{"float& y", "y = (y + 1) * 2 / y;", false},
		{"int& y", "y = 12 / y;", true},
		{"float& y", "y = table[i];", true},
		{"float& y", "y = *(table + i);", true},
	} {
		k := fuse(mustFor("k", c.params, c.body, withPrelude("const float table[1] = {1};")))
		p, _ := Target{Language: op.CUDA, GPU: true}.Program([]*Kernel{k})
		if strings.Contains(p.Source, "< kf_n) {\nkf_step0(") != c.guarded {
			t.Errorf("%s: guarded is not %v", c.body, c.guarded)
		}
	}
}
