package codegen

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
)

func withDefine(name, value string) op.Setting {
	return op.Setting{Kind: op.DefineSetting, Name: name, Value: value}
}

func withPrelude(source string) op.Setting { return op.Setting{Kind: op.PreludeSetting, Value: source} }

func mustFor(name, params, body string, settings ...op.Setting) *op.ForKernel {
	f, err := NewFor(name, params, body, settings)
	if err != nil {
		panic(err)
	}
	return f
}

func TestParams(t *testing.T) {
	settings := []op.Setting{withDefine("T", "real"), withPrelude("typedef double real; struct P { float x; };")}
	kinds := map[op.ParamKind]string{
		op.PointerParam: "*", op.ElementParam: "&", op.SumParam: " sum", op.MinParam: " min", op.MaxParam: " max",
	}
	for text, want := range map[string]string{
		"": "",
		"\uFEFFfloat a, // gain\r\n int& /**/ y,":          "float a; int32_t& y;",
		"float const* __restrict__ u, float* const v":      "const float* u; float* v;",
		"unsigned a, unsigned int b, long c, size_t d":     "uint32_t a; uint32_t b; int64_t c; uint64_t d;",
		"long unsigned a, signed char b, bool c, half& d":  "uint64_t a; int8_t b; bool c; half& d;",
		"sum double& sum, min int& lo, max uint8_t & high": "double sum sum; int32_t min lo; uint8_t max high;",
		"T a, const P& p, struct P* q":                     "double a; const P& p; P* q;",
	} {
		var got []string
		for _, p := range mustFor("k", text, "", settings...).Params {
			got = append(got, fmt.Sprintf("%s%s%s %s;", strings.Repeat("const ", bit(p.Const)), p.CType, kinds[p.Kind], p.Name))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

var badKernels = []struct{ params, body, want string }{
	{"float n", "", "n is reserved"},
	{"float kf_a", "", "kf_a is reserved"},
	{"float a, int a", "", "duplicate name a"},
	{"float", "", "want a type and a name"},
	{"unsigned int", "", "want a type and a name"},
	{"float a,, float b", "", "parameter 2"},
	{"flaot a", "", `unknown type "flaot"`},
	{"long double a", "", "unknown type"},
	{"float** a", "", "unexpected *"},
	{"sum half& s", "", "not half"},
	{"sum float s", "", "a reduction is a reference"},
	{"float& y", "y = 1;\n}", "k:2: error: unbalanced"},
	{"float& y", "if (y) {", "nothing closes this {"},
	{"float& y", "y = 1; /* ", "comment is not closed"},
	{"float& y", `printf("y);`, "is not closed"},
	{"float& y", "y = 1;\x00", "NUL"},
}

func TestAStructHoldsNoHalf(t *testing.T) {
	for _, prelude := range []string{"\nstruct P { half w; float x; };", "typedef half real;\ntypedef struct { real w; float x; } P;"} {
		_, err := NewFor("k", "P& p", "p.x = p.w;", []op.Setting{withPrelude(prelude)})
		if err == nil || !strings.Contains(err.Error(), "prelude:2: error: member w is a half") {
			t.Errorf("%q: got %v", prelude, err)
		}
	}
	mustFor("k", "P& p", "", withPrelude("struct P { float half; }; struct P f(half h) { half t = h; }"))
}

func TestBadKernels(t *testing.T) {
	for _, c := range badKernels {
		_, err := NewFor("k", c.params, c.body, nil)
		if _, ok := errors.AsType[*op.CompileError](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, %q: got %v, want a CompileError with %q", c.params, c.body, err, c.want)
		}
	}
}

func TestAnalysis(t *testing.T) {
	settings := []op.Setting{
		withDefine("GAIN", "(-0.5f)"), withDefine("OLD", "y"), withDefine("ROW", "iy"),
		withPrelude("#define SKIP return\nfloat twice(float nx) { return 2*nx; }"),
	}
	for body, want := range map[string]string{
		"y = GAIN * x;":                       "overwritten light",
		"float t = x; if (t) { t++; } y = t;": "overwritten light",
		"y = x; y += 1; return;":              "overwritten light",
		"/* y, ix */ y = sinf(x);":            "overwritten light",
		"y = twice(x);":                       "overwritten",
		"y += x;":                             "light",
		"y = x + y;":                          "light",
		"y = OLD + 1;":                        "light",
		"if (x) y = 1;":                       "light",
		"if (x) {} else y = 1;":               "light",
		"if (x) return; y = 1;":               "light",
		"if (x) SKIP; y = 1;":                 "light",
		"#if 0\n;y = 1;\n#endif":              "light",
		"for (; x;) y = 1;":                   "",
		"atomic_add(v, 1);":                   "",
		"v[0] = nx;":                          "axes light",
		"v[0] = ROW;":                         "axes light",
	} {
		f := mustFor("k", "const float& x, float& y, float* v", body, settings...)
		got := strings.Repeat("overwritten ", bit(f.Params[1].Overwritten)) +
			strings.Repeat("axes ", bit(f.UsesAxes)) + strings.Repeat("light ", bit(f.Light))
		if strings.TrimSpace(got) != want {
			t.Errorf("%q: got %q, want %q", body, got, want)
		}
	}
	if cheap, dear := mustFor("k", "float& y", "y = 2*y + 1;"), mustFor("k", "float& y", "y = sinf(y);"); cheap.Cost != 1 || dear.Cost < 30 {
		t.Errorf("costs %d and %d, want 1 and at least 30", cheap.Cost, dear.Cost)
	}
}

func TestFamilies(t *testing.T) {
	with := func(settings ...op.Setting) *op.ForKernel { return mustFor("k", "", "", settings...) }
	one, two, prelude := withDefine("A", "1"), withDefine("A", "2"), withPrelude("struct P { int a; };")
	if with(one).Family != (op.Key{}) || with(one).Key == with(two).Key {
		t.Error("a define alone must change the Key and not the Family")
	}
	if with(one, prelude).Family == with(two, prelude).Family || with(prelude).Exclusive {
		t.Error("a prelude's Family must cover its defines, and not be exclusive")
	}
	if !with(op.Setting{Kind: op.DebugSetting}).Exclusive {
		t.Error("a compiler option must be exclusive")
	}
	if Fill(op.Float16).Key == Fill(op.Type{Class: op.Uint, Size: 2}).Key || Fill(op.Int32).Params[0].CType != "int32_t" {
		t.Error("fills must differ by type, and spell it as a user's kernel does")
	}
}

func FuzzNewFor(f *testing.F) {
	for _, c := range badKernels {
		f.Add("k", c.params, c.body, "")
	}
	for _, k := range samples() {
		f.Add(k.Name, k.ParamText, k.Body, samplePrelude)
	}
	f.Fuzz(func(t *testing.T, name, params, body, prelude string) {
		k, err := NewFor(name, params, body, []op.Setting{withPrelude(prelude)})
		if err != nil {
			if _, ok := errors.AsType[*op.CompileError](err); !ok {
				t.Fatalf("got %T, want a CompileError", err)
			}
			return
		}
		for _, target := range []Target{{Language: op.C}, {Language: op.OpenCL, GPU: true}} {
			if p, _ := target.Program([]*Kernel{fuse(k), checked(fuse(k))}); strings.Contains(p.Source, "\x00") {
				t.Fatal("the source holds a NUL")
			}
		}
	})
}

func BenchmarkNewFor(b *testing.B) {
	for b.Loop() {
		mustFor("axpy", "float a, const float& x, float& y", "y = a*x + y;")
	}
}
