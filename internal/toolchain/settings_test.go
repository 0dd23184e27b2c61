package toolchain

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kernflow/kernflow/internal/op"
)

var numbers = []struct {
	value any
	ctype string
}{
	{0.5, "double"},
	{1e-8, "double"},
	{3.0, "double"},
	{1e300, "double"},
	{math.SmallestNonzeroFloat64, "double"},
	{math.Copysign(0, -1), "double"},
	{math.Inf(-1), "double"},
	{float32(0.1), "float"},
	{float32(-16777216), "float"},
	{float32(math.MaxFloat32), "float"},
	{float32(math.Inf(1)), "float"},
	{1 << 32, "long"},
	{int32(-7), "int"},
	{int32(math.MinInt32), "int"},
	{uint32(math.MaxUint32), "unsigned"},
	{int64(1), "long"},
	{int64(math.MinInt64), "long"},
	{uint64(1), "unsigned long"},
	{uint64(math.MaxUint64), "unsigned long"},
}

// checkNumbers stores each define behind a marker in initialised data, and looks
// for its bytes in the binary. hasType is a format for a test of a macro's type.
func checkNumbers(t *testing.T, c Compiler, language op.Language, storage, hasType string) {
	t.Helper()
	const marker = 0x1122334455660000
	settings := []op.Setting{define("NEGATIVE", -2), define("YES", true), define("NAN32", float32(math.NaN())), define("NAN64", math.NaN())}
	source := "#if 1-NEGATIVE != 3 || !YES\n#error\n#endif\n"
	store := func(i int, macro, ctype string) {
		source += fmt.Sprintf("struct s%d { unsigned long marker; %s value; };\n%s struct s%[1]d v%[1]d = {%[4]d, %s};\n", i, ctype, storage, marker+i, macro)
		source += fmt.Sprintf(hasType, macro, ctype) + "\n"
	}
	for i, n := range numbers {
		settings = append(settings, define(fmt.Sprint("V", i), n.value))
		store(i, fmt.Sprint("V", i), n.ctype)
	}
	store(100, "NAN32", "float")
	store(101, "NAN64", "double")
	b := compiled(t, c, program(language, source, settings...))
	stored := func(i int) []byte {
		_, after, _ := bytes.Cut(b.Code, binary.LittleEndian.AppendUint64(nil, uint64(marker+i)))
		return after
	}
	for i, n := range numbers {
		value := n.value
		if x, ok := value.(int); ok {
			value = int64(x)
		}
		if !bytes.HasPrefix(stored(i), must(binary.Append(nil, binary.LittleEndian, value))) {
			t.Errorf("%T %[1]v, as %s, has other bits", n.value, must(Literal(n.value)))
		}
	}
	if !math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(stored(100))))) ||
		!math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(stored(101)))) {
		t.Error("NaN became a number")
	}
}

func TestDefinesKeepValueAndType(t *testing.T) {
	const sameType = "template <class> struct is%[1]s; template <> struct is%[1]s<%[2]s> {}; is%[1]s<decltype(%[1]s)>* use%[1]s(char (*)[sizeof(is%[1]s<decltype(%[1]s)>)]) = delete;"
	t.Run("C", func(t *testing.T) {
		checkNumbers(t, needCC(t), op.C, "", `_Static_assert(_Generic(%s, %s: 1, default: 0), "type");`)
	})
	t.Run("CUDA", func(t *testing.T) {
		eachNVRTC(t, func(t *testing.T, c *nvrtc) { checkNumbers(t, c, op.CUDA, "__device__", sameType) })
	})
}

func TestDefineOfSeveralLines(t *testing.T) {
	body := define("BODY", "int s = 0; // it's a sum\r\n#pragma GCC unroll 2\nfor (int i = 0; i < 4; i++) /* of\nfour */ s += \\\n sizeof \"//\";\nreturn s;")
	want := `int s = 0;   _Pragma("GCC unroll 2") for (int i = 0; i < 4; i++)   s +=  sizeof "//"; return s;`
	p := program(op.C, "int f(void) { BODY }\n_Static_assert(__LINE__ == 2, \"line\");", body)
	if got := MacroText(p.Settings[0]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	compiled(t, needCC(t), p)
}

func TestBadSettings(t *testing.T) {
	for want, settings := range map[string][]op.Setting{
		`define "N" is given twice, as 1 and as 2`: {define("N", 1), define("M", 1), define("N", 2)},
		`as (no value) and as (empty)`:             {{Kind: op.DefineSetting, Name: "N", Bare: true}, define("N", "")},
		`flag "std" is given twice`:                {flag("std", "c++17"), flag("--std=c++20")},
		`"2x": its name is not an identifier`:      {define("2x", 1)},
		`"a b": its name`:                          {define("a b", 1)},
		`"": its name`:                             {define("", 1)},
		`cannot hold #if`:                          {define("A", "1\n#if B\n2\n#endif")},
		`not closed`:                               {define("A", "1 /* open")},
		`backslash`:                                {define("A", `1 \ `)},
		`NUL`:                                      {prelude("a\x00")},
		`name of an option`:                        {flag("-")},
		`make it with`:                             {{}},
	} {
		_, err := CheckSettings(settings)
		fails(t, err, want)
	}
}

func TestCanonicalOrder(t *testing.T) {
	got := must(CheckSettings([]op.Setting{
		prelude("z"), flag("O3"), define("B", 1), flag("Xptxas", "-v"), prelude("a"), define("A", 2),
		flag("O2"), define("B", 1), prelude("z"), flag("Xptxas", "-O1"), flag("-O3"),
	}))
	want := []op.Setting{
		define("A", 2), define("B", 1), flag("O3"), flag("Xptxas", "-v"), flag("O2"), flag("Xptxas", "-O1"), prelude("z"), prelude("a"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOverride(t *testing.T) {
	base := []op.Setting{define("A", 1), define("B", 1), flag("std", "c++17"), flag("w"), prelude("p")}
	got := must(Override(base, []op.Setting{define("B", 2), flag("-std=c++20"), prelude("q")}))
	want := []op.Setting{define("A", 1), define("B", 2), flag("-std=c++20"), flag("w"), prelude("p"), prelude("q")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDialects(t *testing.T) {
	settings := []op.Setting{
		define("A", -1), {Kind: op.DefineSetting, Name: "B", Bare: true}, define("C", int64(math.MinInt64)), define("D", uint64(7)),
		flag("x", "y z"), flag("--w"), prelude("p"), {Kind: op.DebugSetting}, {Kind: op.NoCacheSetting},
	}
	const c = "-DA=(-1)|-DB|-DC=(-9223372036854775807L-1)|-DD=7UL|-x|y z|--w|"
	for want, d := range map[string]Dialect{
		c + "-G": DialectNVRTC, c + "-cl-opt-disable": DialectOpenCL, c + "-g": DialectHIP,
		"-Wa,-defsym,A=-1|-Wa,-defsym,B|-Wa,-defsym,C=-9223372036854775808|-Wa,-defsym,D=7|-x|y z|--w|-g": DialectGCNAsm,
	} {
		if got := strings.Join(must(Args(settings, d)), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	_, err := Args([]op.Setting{define("A", "1,--other")}, DialectGCNAsm)
	fails(t, err, `"A"`, "comma")
	if got := must(Options([]op.Setting{define("A", 1), flag("I", "inc"), flag("-I/abs")}, DialectHIP)); !slices.Equal(got, []string{"-I/abs"}) {
		t.Errorf("Options gave %q", got)
	}
}

func TestParseLog(t *testing.T) {
	for line, want := range map[string]op.Diagnostic{
		`my dir/a (1).cu(12): error: identifier "x" is undefined`:      {File: "my dir/a (1).cu", Line: 12, Severity: "error", Message: `identifier "x" is undefined`},
		`a.cu(3): warning #177-D: variable "v" was never used`:         {File: "a.cu", Line: 3, Severity: "warning", Message: `variable "v" was never used`},
		`a.cu(1): catastrophic error: #error directive: no`:            {File: "a.cu", Line: 1, Severity: "error", Message: "#error directive: no"},
		`a.c:4:9: warning: unused variable 'v' [-Wunused]`:             {File: "a.c", Line: 4, Column: 9, Severity: "warning", Message: "unused variable 'v' [-Wunused]"},
		`C:\k\a.cl:4:9: fatal error: 'b.h' file not found`:             {File: `C:\k\a.cl`, Line: 4, Column: 9, Severity: "error", Message: "'b.h' file not found"},
		`error: lib/a.cl:2:7: use of undeclared identifier 'y'`:        {File: "lib/a.cl", Line: 2, Column: 7, Severity: "error", Message: "use of undeclared identifier 'y'"},
		`warning: a.cl:2:7 <Spelling=b.h:1:9>: unused`:                 {File: "a.cl", Line: 2, Column: 7, Severity: "warning", Message: "unused"},
		`ptxas error   : Entry function 'k' uses too much shared data`: {Severity: "error", Message: "Entry function 'k' uses too much shared data"},
		`nvrtc: error: unrecognized option -x found`:                   {Severity: "error", Message: "unrecognized option -x found"},
	} {
		log := "a.c: In function 'f':\n" + line + "\n  printf(\"b.c:1:1: error: quoted\");\na.c:1:1: note: here\n1 error generated.\n"
		if diff := cmp.Diff([]op.Diagnostic{want}, ParseLog(log)); diff != "" {
			t.Errorf("%s\n%s", line, diff)
		}
	}
}

func FuzzMacroText(f *testing.F) {
	for _, seed := range []string{"1", "a // b\nc", "#pragma unroll\nx", `"a\` + "\n" + `b"`, "/* a", `R"(a` + "\n" + `)"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := CheckSettings([]op.Setting{define("M", text)})
		if err != nil {
			return
		}
		// Whatever is accepted must end with its own line.
		ds := outlineOf("#define M " + MacroText(settings[0]) + "\n#end\n").directives
		if len(ds) != 2 || ds[1].name != "end" {
			t.Errorf("%q runs on as %q", text, MacroText(settings[0]))
		}
	})
}
