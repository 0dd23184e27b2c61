package codegen

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/internal/toolchain"
)

func (k *Kernel) addParam(p Param) int {
	k.Params = append(k.Params, p)
	return len(k.Params) - 1
}

func (k *Kernel) addAddress() int { return k.addParam(Param{Address: true}) }

func emptyKernel() *Kernel { return &Kernel{Count: None, Axes: [3]int{None, None, None}, Report: None} }

// fuse makes one kernel of steps. Its parameters are n, nx, ny, nz, and then the
// steps' own, where equal names are one argument. Structs have 12 bytes.
func fuse(steps ...*op.ForKernel) *Kernel {
	k := emptyKernel()
	k.Count = k.addParam(Param{Type: op.Int64})
	named := map[string]Arg{}
	axes := [3]int{k.addParam(Param{Type: op.Int32}), k.addParam(Param{Type: op.Int32}), k.addParam(Param{Type: op.Int32})}
	for _, f := range steps {
		if f.UsesAxes {
			k.Axes = axes
		}
		step := Step{Kind: ElementStep, For: f, Guard: None}
		for _, p := range f.Params {
			if p.Type.Size == 0 {
				p.Type.Size = 12
			}
			arg, ok := named[p.Name]
			if !ok {
				arg = Arg{Kind: ParamArg, Type: p.Type, Index: k.addParam(Param{Address: p.Kind != op.ScalarParam, Type: p.Type})}
			}
			if !ok && p.Kind == op.ElementParam {
				k.Arrays = append(k.Arrays, Array{Type: p.Type, Param: arg.Index, Load: !p.Overwritten})
				arg.Kind, arg.Index = ArrayArg, len(k.Arrays)-1
			}
			if p.Kind == op.ElementParam && !p.Const {
				k.Arrays[arg.Index].Store = true
			}
			named[p.Name], step.Args = arg, append(step.Args, arg)
		}
		k.Steps = append(k.Steps, step)
	}
	return k
}

// checked adds a last parameter for the report. Every pointer has n elements.
func checked(k *Kernel) *Kernel {
	k.Report = k.addAddress()
	return k
}

// finishing puts the end of f's last reduction before the steps of k. It adds
// parameters for the partial results, their number and the result.
func finishing(k *Kernel, f *op.ForKernel) *Kernel {
	last := len(f.Params) - 1
	args := []Arg{
		{Kind: CellArg, Index: len(k.Cells)},
		{Kind: ParamArg, Index: k.addAddress()},
		{Kind: ParamArg, Index: k.addParam(Param{Type: op.Int32})},
	}
	k.Cells = append(k.Cells, Cell{Type: f.Params[last].Type, Load: None, Store: k.addAddress()})
	k.Steps = slices.Insert(k.Steps, 0, Step{Kind: FinishStep, For: f, Reduction: last, Args: args, Guard: None})
	return k
}

// guarded adds a last parameter that points to the guard of all steps.
func guarded(k *Kernel) *Kernel {
	k.Cells = append(k.Cells, Cell{Type: op.Int32, Load: k.addAddress(), Store: None})
	for j := range k.Steps {
		k.Steps[j].Guard = len(k.Cells) - 1
	}
	return k
}

const samplePrelude = `
struct P { float x, y; int id; };
const float weights[2] = {0.25f, 0.75f};
inline float dot(const float* a, P b) { return a[0]*b.x + a[1]*b.y*weights[1]; }
#define x_of(p) (p).x`

var (
	axpy    = mustFor("axpy", "float a, const float& x, float& y", "y = a*x + y;")
	total   = mustFor("total", "const float& y, sum float& s", "s += y;")
	stencil = mustFor("stencil", "const double* u, double& v", `
		v = 4*u[i] - (ix > 0 ? u[i-1] : 0) - (ix < nx-1 ? u[i+1] : 0)
			- (iy > 0 ? u[i-nx] : 0) - (iy < ny-1 ? u[i+nx] : 0);`)
	energy = mustFor("energy", "const double* u, const double& v, sum double& s", "s += u[i]*v;")
)

func samples() []*op.ForKernel {
	var calls strings.Builder
	for _, f := range functions {
		calls.WriteString("y += " + f.Name + "(" + strings.Join([]string{"y", "2", "0.5"}[:len(f.Args)], ", ") + ");\n")
	}
	return []*op.ForKernel{
		axpy, total, stencil, energy, Fill(op.Float16), Copy(op.Uint8), Fill(op.Type{Class: op.Struct, Size: 6}),
		mustFor("a \"name\"\\\n??/", "", ""),
		mustFor("math", "float& y", calls.String()+`
			y += sqrt(2) + powf(y, 2) + max(i, 1u) + abs(ix) + M_PI + FLT_MAX + DBL_EPSILON + INT_MAX + lround(y) + ldexpf(y, 2);
			if (isnan(y) || isinf(y) || !isfinite(y) || signbit(y)) y = true ? INFINITY : NAN;
			if (i < 0) printf("%f\n", y);`),
		mustFor("words", "float kernel, bool local, bool& new", "int half = n / 2; uint global = half; new = local && kernel > global;"),
		mustFor("halves", "half a, const half* u, half* v, half& y", "half t = u[i]; v[i] = i ? t : a; v[i] *= u[(int)u[0]]; y += t;"),
		mustFor("atomics", "int* a, uint64_t* b, int64_t* c, float* d, double* e", `
			atomic_add(a + i, 1); atomic_min(&b[i], i); atomic_add(c, -1); atomic_max(c, 2); atomic_max(d, 1); atomic_add(e, 0.5f);`),
		mustFor("extremes", "const int8_t& x, min int8_t& lo, max uint64_t& hi, max float& top", `
			if (x == 3) return;
			int t = x; lo = min(lo, t); hi = max(hi, i); top = max(top, x);`),
		mustFor("structs", "P a, const float* u, P& p, int* count", `
			const float* row = u + 2*i; int* c = count; atomic_add(c, 1);
			p.x = dot(row, a) * M_E + x_of(p); // the end`, withDefine("M_E", "3"), withPrelude(samplePrelude)),
		mustFor("spellings", "const uint32_t& x, uint64_t& y", `
			#include <math.h> // for nothing
			static const long long table[1] = {1LL};
			y = table[x] * UINT64_C(3);`),
		mustFor("constants", "double& y", "#pragma unroll\nfor (int k = 0; k < 2; k++) y += M_E;"),
	}
}

func sampleKernels() []*Kernel {
	var kernels []*Kernel
	for _, f := range samples() {
		kernels = append(kernels, fuse(f))
		if profileOf(fuse(f)).pointers {
			kernels = append(kernels, checked(fuse(f)))
		}
	}
	wide := fuse(stencil, energy)
	wide.Wide = true
	signal := guarded(finishing(emptyKernel(), total))
	signal.Steps = append(signal.Steps, Step{Kind: SignalStep, Guard: None, Args: []Arg{
		{Kind: CellArg, Index: 1}, {Kind: ParamArg, Index: signal.addParam(Param{Type: op.Uint64})},
	}})
	return append(kernels, wide, signal, guarded(fuse(axpy)), guarded(finishing(fuse(axpy, total), total)))
}

// eachCompiler runs test for each target whose compiler is installed.
func eachCompiler(t *testing.T, test func(t *testing.T, target Target, c toolchain.Compiler)) {
	t.Run("nvrtc", func(t *testing.T) {
		t.Parallel()
		c, err := toolchain.NVRTC("sm_90")
		testenv.Need(t, "nvrtc", err)
		test(t, Target{Language: op.CUDA, GPU: true, Early: true}, c)
	})
	eachDevice(t, func(t *testing.T, d *device) { test(t, d.target, d.compiler) })
}

func TestSamplesCompile(t *testing.T) {
	eachCompiler(t, func(t *testing.T, target Target, c toolchain.Compiler) {
		kernels := sampleKernels()
		if target.Language == op.OpenCL {
			// PoCL is slow, so these are only what no other test runs. Standing in for
			// a GPU, it may have no generic address space.
			names := wordSet("fill copy math words atomics extremes spellings constants" + strings.Repeat(" structs", bit(!target.GPU)))
			kernels = slices.DeleteFunc(kernels, func(k *Kernel) bool { return !names[k.name()] || k.Report != None })
		}
		p, _ := target.Program(kernels)
		b, err := c.Compile(p, nil)
		if err != nil {
			t.Fatal(err)
		}
		if target.Language != op.C && len(b.Warnings) > 0 {
			t.Error(b.Log)
		}
	})
}

func TestErrorsNameTheUsersText(t *testing.T) {
	eachCompiler(t, func(t *testing.T, target Target, c toolchain.Compiler) {
		build := func(f *op.ForKernel) error {
			p, _ := target.Program([]*Kernel{fuse(axpy, f)})
			_, err := c.Compile(p, nil)
			return ExplainError(err)
		}
		err := build(mustFor("typo", "float& y", "/* one\ntwo */ y = 1;\ny = missing;", withDefine("A", "1")))
		if e, ok := errors.AsType[*op.CompileError](err); !ok || e.Diagnostics[0].File != "typo" || e.Diagnostics[0].Line != 3 {
			t.Errorf("got %v, want an error at typo:3", err)
		}
		err = build(mustFor("move it", "P& p", "p.x[0] = 1;", withPrelude("struct P { float x[5]; };")))
		want := op.ArgumentError{Kernel: "move it", Param: "p", Want: "P, a 20-byte struct", Got: "a 12-byte struct"}
		if e, ok := errors.AsType[*op.ArgumentError](err); !ok || *e != want {
			t.Errorf("got %v, want %v", err, &want)
		}
	})
}

func TestKeysFollowTheCode(t *testing.T) {
	first, second := sampleKernels(), sampleKernels()
	source := func(k *Kernel) string {
		p, _ := Target{Language: op.CUDA}.Program([]*Kernel{k})
		return p.Source
	}
	for j, k := range first {
		if source(k) != source(second[j]) {
			t.Errorf("%s: the text differs from run to run", k.name())
		}
		for other, o := range second {
			if bytes.Equal(k.AppendKey(nil), o.AppendKey(nil)) != (j == other) {
				t.Errorf("wrong keys for kernels %d and %d", j, other)
			}
		}
	}
}
