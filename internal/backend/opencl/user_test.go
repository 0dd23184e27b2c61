package opencl

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// userRig has loaded user.cl.
type userRig struct {
	*drivertest.Rig
	binary *toolchain.Binary
	module driver.Module
}

func (r userRig) kernel(name string) drivertest.Kernel {
	return r.Kernel(r.module, r.binary.Kernels[slices.IndexFunc(r.binary.Kernels, func(s op.Signature) bool { return s.Name == name })])
}

func program(source string, settings ...op.Setting) *op.Program {
	return &op.Program{Language: op.OpenCL, Name: "my dir/user.cl", Source: source, Settings: settings}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("compiles too much for -short")
	}
}

func TestUserKernels(t *testing.T) {
	skipIfShort(t)
	onEachDevice(t, func(t *testing.T, index int) {
		first := drivertest.Open(t, Backend, index)
		source, err := os.ReadFile("testdata/user.cl")
		first.Must(err)
		b, err := first.Compile(program(string(source)), "chain")
		first.Must(err)
		for name, test := range map[string]func(userRig){
			"Signature": signature, "Views": views, "Overlaps": overlaps, "Window": window, "Axes": axes, "Refusals": refusals,
		} {
			t.Run(name, func(t *testing.T) {
				r := drivertest.Open(t, Backend, index)
				test(userRig{r, b, r.Load(b)})
			})
		}
	})
}

func signature(r userRig) {
	if name := r.kernel("dot").Signature.Params[0].Name; name != "step" {
		r.Errorf("a parameter named as a built-in function came back as %s", name)
	}
	sig := r.kernel("kinds").Signature
	var got []string
	for _, p := range sig.Params {
		kind := map[op.ParamKind]string{op.ScalarParam: "value", op.PointerParam: "pointer", op.LocalParam: "local"}[p.Kind]
		got = append(got, fmt.Sprintf("%s@%d %s const=%t %v/%v", p.Name, p.Offset, kind, p.Const, p.Type, p.Component))
	}
	want := []string{
		"a@0 value const=false uint8/void",
		"b@4 value const=false float32/void",
		"c@8 pointer const=true float32/void",
		"d@16 pointer const=false 12-byte struct/void",
		"e@24 pointer const=true int16/void",
		"f@32 local const=false uint64/void",
		"g@40 value const=false 16-byte struct/float32",
		"h@56 pointer const=false 8-byte struct/uint32",
		"i@64 value const=false 24-byte struct/void",
		"j@88 pointer const=false void/void",
		"k@96 pointer const=false 0-byte struct/void",
		"l@104 value const=false uint32/void",
		"m@112 pointer const=false float16/void",
		"n@120 pointer const=false float32/void",
		"o@128 value const=false uint32/void",
	}
	if diff := cmp.Diff(want, got); diff != "" || sig.ParamBytes != 132 {
		r.Errorf("%d bytes of parameters (-want +got):\n%s", sig.ParamBytes, diff)
	}
}

type model struct {
	Tag     [4]byte
	Weights [3]uint32
	Bias    int64
}

// views passes global and constant memory at aligned and unaligned places of one
// buffer, which is larger than any GPU's constant memory.
func views(r userRig) {
	const n, page = 64, 1024
	want := drivertest.Words(1, 32*page)
	m, k := r.Put(want), r.kernel("reverse")
	for _, at := range [][3]int{{page, 2 * page, 0}, {0, page, 2 * page}, {1, page + 3, 2*page + 5}, {page, 0, 31*page + 1}} {
		x, y, table := at[0], at[1], at[2]
		r.Must(r.Queue.Launch(k.Launch(n/8, 8, drivertest.Slice(m, x, x+n), drivertest.Slice(m, y, y+n),
			drivertest.Slice(m, table, table+8), int64(32), model{Weights: [3]uint32{2: 3}, Bias: 11})))
		for i := range n {
			want[y+i] = want[x+i/8*8+7-(i+1)%8]*3 + want[table+i%8] + 11
		}
		drivertest.Equal(r, r.Get(m), want)
	}
}

func (r userRig) chain(k drivertest.Kernel, m driver.Memory, want []uint32, x, y, n int) {
	r.Must(r.Queue.Launch(k.Launch(1, 1, drivertest.Slice(m, x, x+n), drivertest.Slice(m, y, y+n), int32(n))))
	for i := range n {
		want[y+i] += want[x+i]
	}
}

func overlaps(r userRig) {
	want := drivertest.Words(1, 4096)
	m, k := r.Put(want), r.kernel("chain")
	for _, c := range [][3]int{{0, 1, 100}, {7, 2, 100}, {0, 1024, 3000}, {1024, 1024, 5}, {3, 3, 5}, {4096, 1, 0}} {
		r.chain(k, m, want, c[0], c[1], c[2])
		drivertest.Equal(r, r.Get(m), want)
	}
}

// window uses more sub-buffers than a buffer keeps.
func window(r userRig) {
	const step, steps = 1024, maxKeptViews + 50
	want := drivertest.Words(1, step*(steps+1))
	m, k := r.Put(want), r.kernel("chain")
	for i := range steps {
		r.chain(k, m, want, i*step, (i+1)*step, 4)
	}
	drivertest.Equal(r, r.Get(m), want)
	if f := k.Function.(*function); f.wrapper != nil || len(f.module.ctx.buffers[m.Base].views) != maxKeptViews {
		r.Error("aligned views need no wrapper, and only so many are kept")
	}
}

func axes(r userRig) {
	var want []uint32
	for i := range uint32(4 * 6 * 2) {
		want = append(want, i%4+i/4%6*10+i/24*100)
	}
	m, k := r.Alloc(4*100), r.kernel("place")
	for _, lo := range []int{0, 49} {
		out := drivertest.Slice(m, lo, lo+len(want))
		l := k.Launch(1, 1, out)
		l.Blocks, l.Threads = [3]uint32{2, 3, 2}, [3]uint32{2, 2, 1}
		r.Must(r.Queue.Launch(l))
		drivertest.Equal(r, r.Get(out), want)
	}
}

func refusals(r userRig) {
	m := r.Put(make([]uint32, 8))
	if err := r.Queue.Launch(r.kernel("picture").Launch(1, 1, m, int32(0), m)); !errors.Is(err, op.ErrUnsupported) {
		r.Errorf("an image gave %v", err)
	}
	if _, err := r.module.Global("table"); !errors.Is(err, op.ErrUnsupported) {
		r.Errorf("a global gave %v", err)
	}
	for want, l := range map[string]*driver.Launch{
		"reqd_work_group_size": r.kernel("place").Launch(1, 4, m),
		"local memory":         r.kernel("reverse").Launch(1, 8, m, m, m, int64(1<<40), model{}),
		"CL_INVALID_WORK_":     r.kernel("chain").Launch(1, 1<<20, m, m, int32(0)),
	} {
		if err := r.Queue.Launch(l); err == nil || !strings.Contains(err.Error(), want) {
			r.Errorf("got %v, want %q", err, want)
		}
	}
	drivertest.Equal(r, r.Get(m), make([]uint32, 8))
}

func TestCompileErrors(t *testing.T) {
	skipIfShort(t)
	const two = "kernel void b(global int *x) {}\nkernel void a(global int *x) {}"
	onEachDevice(t, func(t *testing.T, index int) {
		r := drivertest.Open(t, Backend, index)
		for want, p := range map[string]*op.Program{
			`no kernel "k"; the program has a, b`: program(two),
			"the program has none":                program("// nothing"),
			"my dir/user.cl:3: error":             program(two + "\r\nkernel void k() { missing = 1; }"),
			"no-such-option":                      program(two, op.Setting{Kind: op.FlagSetting, Name: "-no-such-option", Bare: true}),
		} {
			_, err := r.Compile(p, "k")
			if _, ok := errors.AsType[*op.CompileError](err); !ok || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a CompileError with %q", err, want)
			}
		}
	})
}

func TestSettingsAndFreshPrograms(t *testing.T) {
	skipIfShort(t)
	onEachDevice(t, func(t *testing.T, index int) {
		r := drivertest.Open(t, Backend, index)
		p := program("#include \"a b/c.h\"\n#warning mind this\nkernel void k(global uint *x) { *x = twice(A + B + C); }",
			op.Setting{Kind: op.DefineSetting, Name: "A", Value: "1 +\n 2"},
			op.Setting{Kind: op.FlagSetting, Name: "-DB=10 + 20", Bare: true},
			op.Setting{Kind: op.PreludeSetting, Value: "uint twice(uint x) { return 2 * x; }"})
		p.Headers = map[string]string{"my dir/a b/c.h": "#define C 100"}
		b, err := r.Compile(p, "k")
		r.Must(err)
		if !slices.ContainsFunc(b.Warnings, func(w op.Diagnostic) bool { return w.Line == 2 && w.File == p.Name }) {
			t.Errorf("warnings %v from the log %q", b.Warnings, b.Log)
		}
		built := r.Device.(*context).fresh.Values()[0].Load()
		m, x := r.Load(b), r.Alloc(4)
		if m.(*module).program != built {
			t.Error("Load built the program again")
		}
		r.Must(r.Queue.Launch(r.Kernel(m, b.Kernels[0]).Launch(1, 1, x)))
		drivertest.Equal(t, r.Get(x), []uint32{266})
	})
}

// BenchmarkFirstUse times a kernel from its source, or its binary, to its first result.
func BenchmarkFirstUse(b *testing.B) {
	devices(b)
	r := drivertest.Open(b, Backend, 0)
	x, count := r.Alloc(4), 0
	compileNew := func() *toolchain.Binary {
		count++
		binary, err := r.Compile(program(fmt.Sprintf("kernel void k(global uint *x) { *x = %d; }", count)))
		r.Must(err)
		return binary
	}
	use := func(binary *toolchain.Binary) {
		r.Must(r.Queue.Launch(r.Kernel(r.Load(binary), binary.Kernels[0]).Launch(1, 1, x)))
		r.Must(drivertest.Finish(r.Queue))
	}
	b.Run("Cold", func(b *testing.B) {
		for b.Loop() {
			use(compileNew())
		}
	})
	binary := compileNew()
	use(binary)
	b.Run("FromBinary", func(b *testing.B) {
		for b.Loop() {
			use(binary)
		}
	})
}
