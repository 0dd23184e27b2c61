package job_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/npy"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/job"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, spec string) *kf.Device {
	d, err := kf.Open(t.Context(), spec, kf.WithCacheDir("off"))
	testenv.Need(t, spec, err)
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error("an error was left for Close:", err)
		}
	})
	return d
}

// files holds names and contents in turn.
func parse(text string, files ...string) (*job.Job, error) {
	fsys := fstest.MapFS{"job.yaml": {Data: []byte(text)}}
	for pair := range slices.Chunk(files, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return job.LoadFS(fsys, "job.yaml")
}

// results runs a job and returns all its buffers.
func results(t *testing.T, d *kf.Device, j *job.Job) map[string]*job.Array {
	t.Helper()
	in := must(j.On(d))
	defer in.Close()
	if err := errors.Join(in.Load(t.Context()), in.Run(t.Context())); err != nil {
		t.Fatal(err)
	}
	arrays := map[string]*job.Array{}
	for _, name := range j.Buffers() {
		arrays[name] = must(in.Read(t.Context(), name))
	}
	return arrays
}

func outputs(t testing.TB, d *kf.Device, j *job.Job) (map[string]*bytes.Buffer, error) {
	files := map[string]*bytes.Buffer{}
	return files, j.RunTo(t.Context(), d, func(file string) (io.Writer, error) {
		files[file] = new(bytes.Buffer)
		return files[file], nil
	})
}

func holds(t *testing.T, a *job.Array, want ...float64) {
	t.Helper()
	if got := a.Floats(); !slices.Equal(got, want) {
		t.Errorf("%s %v holds %v, want %v", a.Type, a.Shape, got, want)
	}
}

func TestVersion1(t *testing.T) {
	d, j := open(t, "cpu"), must(job.Load("testdata/v1/job.yaml"))
	got := results(t, d, j)
	holds(t, got["y"], 1, 21, 41, 61)
	holds(t, got["x"], 41, 61, 2, 8)
	holds(t, got["rounds"], 3)
	holds(t, got["grid"], 0, 1, 2, 10, 11, 12)
	holds(t, results(t, d, must(j.Set("a = 1/2")))["y"], 1, 6, 11, 16)

	dir := t.TempDir()
	if err := j.Run(t.Context(), d, dir); err != nil {
		t.Fatal(err)
	}
	for _, o := range j.Outputs() {
		must(os.Stat(filepath.Join(dir, o.File)))
	}
	// Stored tuning results are found by this.
	if got := must(j.Fingerprint()); got != "2a4acd5922aad43dabcb8abf7aa4df1f709a3e0e5711f22da0130cd0422231c5" {
		t.Errorf("the fingerprint changed to %s", got)
	}
	if err := d.Sync(t.Context()); err != nil || d.Stats().BytesInUse != 0 {
		t.Errorf("%d bytes are still in use, %v", d.Stats().BytesInUse, err)
	}
}

func TestEveryTypeLoadsAndSaves(t *testing.T) {
	d := open(t, "cpu")
	for code := range strings.FieldsSeq("b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16") {
		var want []float64
		for i := range 24 {
			switch code[0] {
			case 'b':
				want = append(want, float64(i%2))
			case 'c':
				want = append(want, float64(i), -float64(i))
			default:
				want = append(want, float64(i))
			}
		}
		const text = "buffers: {x: {load: x.npy, shape: [2, 3, 4], save: x.npy}}"
		first := must(parse(text, "x.npy", string(must(os.ReadFile("testdata/"+code+".npy")))))
		holds(t, results(t, d, first)["x"], want...)
		saved := must(outputs(t, d, first))["x.npy"].String()
		holds(t, results(t, d, must(parse(text, "x.npy", saved)))["x"], want...)
		if !strings.Contains(saved, code+"'") || code == "f4" && saved != string(must(os.ReadFile("testdata/f4.npy"))) {
			t.Errorf("%s was saved as %q", code, saved)
		}
	}
}

func TestDataOfManyChunks(t *testing.T) {
	const n = 17<<20 + 3
	var file bytes.Buffer
	if err := npy.WriteHeader(&file, "u1", []int{n}); err != nil {
		t.Fatal(err)
	}
	file.WriteString(strings.Repeat("a prime number of bytes", n/23+1)[:n])
	j := must(parse("buffers: {x: {load: x.npy, save: x.npy}}", "x.npy", file.String()))
	if !bytes.Equal(must(outputs(t, open(t, "cpu"), j))["x.npy"].Bytes(), file.Bytes()) {
		t.Error("the file changed")
	}
}

func TestFormulas(t *testing.T) {
	d := open(t, "cpu")
	for formula, want := range map[string]float64{
		"010": 10, "0x10": 16, "1_000": 1000, "1e3": 1000, "7 / 2": 3.5, "max / 2 % 4": 3, "2 ** 10": 1024, "-max": -6,
		"ceil(7 / 2) % 3": 1, "floor(sqrt(max))": 2, "min(max, 2) + max(1, abs(-4))": 6, "max > 5 && true": 1,
		"max == 6 ? 1 : 2": 1, "len(in) + in.width * in.shape[0]": 12, "T == 'float'": 1, "later": 7, "1e3 % 7": 6,
	} {
		j := must(parse(fmt.Sprintf(`{vars: {later: max + 1, max: 6, T: float}, buffers: {
			in: {type: int8, shape: [2, 3]}, x: {type: float64, shape: 1, fill: %q}}}`, formula)))
		if got := results(t, d, j)["x"].Floats()[0]; got != want {
			t.Errorf("%s is %v, want %v", formula, got, want)
		}
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	got := results(t, open(t, "cpu"), must(parse("buffers:\n  x: &base {type: int16, shape: 2, fill: 1}\n  y: {<<: *base, fill: 5}\n  z: *base\n---\n")))
	holds(t, got["y"], 5, 5)
	holds(t, got["z"], 1, 1)
}

func TestBadJobs(t *testing.T) {
	const head = "kernels: {k: {params: 'float a, float& x', body: 'x = a;'}}\nbuffers: {x: {type: float32, shape: 4}, f: {type: int32, shape: 1}}\nsteps:\n"
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	x := string(must(os.ReadFile("testdata/v1/x.npy")))
	d := open(t, "cpu")
	for _, c := range [][2]string{
		{"", "the file is empty"},
		{bomb, "expands past the limit"},
		{"steps: &a [*a]", "expands past the limit"},
		{"vars:\n\ta: 1", `:2: not valid YAML: found a tab`},
		{"vars: {}\n---\nvars: {}", ":2: a second YAML document"},
		{"new: 1\nversion: 2", ":2: the job has format version 2"},
		{"vars: {a: 1}\nstep: []", `:2: the job: unknown key "step"`},
		{"vars:\n  a: 1\n  a: 2", ":3: vars: a is given twice"},
		{"vars: {a: [1]}", ":1: var a: want one value, got a list"},
		{"vars: {a: b, b: a + 1}\nbuffers: {x: {type: int8, shape: 1}}", "depends on itself"},
		{"buffers: {x: {like: x}}", "depends on itself"},
		{"buffers:\n  x: {type: float, shape: 1}", `:2: buffer x: unknown type "float"`},
		{"buffers:\n  x: {type: int8}", ":2: buffer x has no load or like, so it needs shape"},
		{"buffers:\n  x: {type: int8, shape: 3/2}", ":2: 3/2 is 1.5"},
		{"buffers:\n  x: {type: int8, shape: 2^3}", "write ** for a power"},
		{"buffers:\n  x: {type: int8, shape: 7//2}", ":2: shape: // is ambiguous: write floor(a / b)"},
		{"vars: {n: 8, half: n//2}\nbuffers: {x: {type: int8, shape: 1}}", ":1: n//2: // is ambiguous"},
		{"vars: {n: 8}\nkernels: {k: {params: int& x, body: x = A;, defines: {A: n^2}}}\nsteps: [{run: k}]", ":2: n^2: ^ is ambiguous"},
		{"vars: {m: 1, n: 2*mm}\nbuffers: {x: {type: int8, shape: n}}", `unknown name "mm"`},
		{"buffers:\n  x: {type: int8, shape: 1 % 0}", "division by zero"},
		{"buffers:\n  x: {type: complex64, shape: 1, fill: 1e300}", "does not fit"},
		{"vars: {}\n# caf\xe9\nsteps: []", ":2: not valid YAML: save the file as UTF-8"},
		{"buffers:\n  x: {type: int8, shape: größe}", "unknown name"},
		{"buffers:\n  x: {type: int8, shape: 1/0}", "division by zero"},
		{"buffers:\n  x: {type: int8, shape: 4294967296 * 4294967296}", "2**53"},
		{"buffers:\n  x: {type: int8, shape: [1e9, 1e9]}", "too large"},
		{"buffers:\n  x: {type: int8, shape: 1e14}", ":2: buffer x: out of device memory"},
		{"buffers:\n  x: {type: int8, shape: m}", `:2: shape: unknown name "m"`},
		{"buffers:\n  x: {type: uint8, shape: 1, fill: -1}", ":2: -1 does not fit"},
		{"buffers:\n  x: {type: float16, shape: 1, fill: 1e9}", "does not fit"},
		{"buffers:\n  x: {load: none.npy}", ":2: buffer x: none.npy: file does not exist"},
		{"buffers:\n  x: {load: cut.npy}", ":2: buffer x: cut.npy: it is cut off"},
		{"buffers:\n  x: {load: x.npy, type: int32}", "x.npy holds float32, and the job says int32"},
		{"buffers:\n  x: {load: x.npy, shape: [2, 2]}", "has the shape [4], and the job says [2 2]"},
		{"buffers:\n  x: {load: x.npy, save: ../x.npy}", "stay inside"},
		{"buffers:\n  x: {load: x.npy, save: x.png}", "a PNG has the shape"},
		{"buffers:\n  x: {load: x.npy, save: a.npy}\n  y: {like: x, save: ./a.npy}", ":3: buffers x and y are both saved"},
		{"buffers:\n  x: {type: bfloat16, shape: 1, save: x.npy}", "no bfloat16"},
		{"kernels:\n  k: {file: none.cl}", ":2: kernel k: none.cl"},
		{"kernels:\n  k: {file: k.cl}\nsteps: [{run: k, over: 1}]", ":2: unsupported: kernel k runs on opencl"},
		{"kernels:\n  k: {file: k.cl}\nsteps: [{run: k}]", ":3: k is from a file, so its step needs over"},
		{head + "- {run: q}", `:4: unknown kernel "q"`},
		{head + "- {runs: k}", `:4: a step needs one of`},
		{head + "- {run: k, arg: [1]}", `:4: a run step: unknown key "arg"`},
		{head + "- {run: k, args: [1, x]}\n- {run: k, args: [1, f]}", ":5: k: parameter x: want a buffer of float32"},
		{head + "- repeat: 2\n  steps:\n  - {run: k, args: [x]}", ":6: k: want 2 arguments"},
		{head + "- {run: k, args: [1, 'x[2:5]']}", ":4: x[2:5] is out of range"},
		{head + "- {copy: x, to: f}", ":4: cannot copy 4 of float32"},
		{head + "- {while: f, steps: []}", ":4: a while step needs limit"},
		{head + "- {if: x, then: []}", ":4: a condition is a buffer of at least one int32"},
		{strings.Replace(head, "x = a", "x = b", 1) + "- {run: k, args: [1, x]}", ":1: compilation failed: k:1"},
		{head + "tune: {space: {a: [1]}}", ":4: space: give a a default"},
	} {
		j, err := parse(c[0], "x.npy", x, "cut.npy", x[:len(x)-1], "k.cl", "kernel void k() {}")
		if err == nil {
			_, err = outputs(t, d, j)
		}
		if e, ok := errors.AsType[*job.Error](err); !ok || e.File != "job.yaml" || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s\nwant a job.Error with %q, got %v", c[0], c[1], err)
		}
	}
}

func TestClosedDeviceIsNotTheJobsFault(t *testing.T) {
	d := open(t, "cpu")
	d.Close()
	_, err := outputs(t, d, must(job.Load("testdata/v1/job.yaml")))
	if _, blamed := errors.AsType[*job.Error](err); blamed || !errors.Is(err, kf.ErrClosed) {
		t.Errorf("got %#v", err)
	}
}

func TestJobTravels(t *testing.T) {
	fsys := fstest.MapFS{
		"jobs/job.yaml": {Data: []byte(`
kernels: {add: {root: .., file: src/add.cl, defines: {ADD: 2}}}
buffers: {x: {load: default.npy}}
steps: [{run: add, blocks: 2, threads: 2, args: [x, {local: 8}]}]`)},
		"src/add.cl": {Data: []byte("#include \"../lib/more.h\"\nkernel void add(global float* x, local float* s) { x[get_global_id(0)] += ADD + MORE; }")},
		"lib/more.h": {Data: []byte("#define MORE 10")},
		"data/x.npy": {Data: must(os.ReadFile("testdata/v1/x.npy"))},
	}
	j := must(must(job.LoadFS(fsys, "jobs/job.yaml")).WithInput("x", `..\data\x.npy`))
	fsys["lib/more.h"].Data = []byte("#error The job has its own copy.")
	sources := j.Sources()
	if got, want := slices.Sorted(maps.Keys(sources)), []string{"../lib/more.h", "../src/add.cl"}; !slices.Equal(got, want) {
		t.Fatalf("the sources are %q, want %q", got, want)
	}
	there := must(job.Parse(j.Name(), j.Text(), func(name string) (fs.File, error) {
		if text, ok := sources[name]; ok {
			return fstest.MapFS{"file": {Data: []byte(text)}}.Open("file")
		}
		return j.Open(name)
	}))
	holds(t, results(t, open(t, "opencl"), must(there.WithInput("x", j.Inputs()["x"])))["x"], 12, 13, 14, 15)
}

func TestValuesListsWhatWasSet(t *testing.T) {
	j := must(parse("vars: {<<: {a: 1}, b: 2, c: 3}\nbuffers: {x: {type: int8, shape: 1}}"))
	if got := must(j.Set("a=5", " b = 2*c ", "a=1")).Values(); !maps.Equal(got, map[string]string{"a": "1", "b": "2*c"}) || len(j.Values()) != 0 {
		t.Errorf("got %v, and before that %v", got, j.Values())
	}
}

func TestFingerprint(t *testing.T) {
	const text = "vars: {n: 4, B: 1}\nkernels: {k: {file: k.cl}}\nsteps: [{run: k, over: n}]\ntune: {space: {B: [1, 2]}}"
	of := func(old, replacement, header string) string {
		return must(must(parse(strings.Replace(text, old, replacement, 1), "k.cl", `#include "k.h"`, "k.h", header)).Fingerprint())
	}
	base := of("", "", "")
	if of("run: k, over: n}]", "over: n,  run: 'k'}] # note", "") != base || of("[1, 2]", "[4]", "") != base || of("n: 4", "n: 2**2", "") != base {
		t.Error("layout, the space or the spelling of a size changed the fingerprint")
	}
	if of("B: 1", "B: 2", "") == base {
		t.Error("a default that is the reference left the fingerprint alone")
	}
	const referenced = "vars: {B: 1}\nbuffers: {x: {type: int8, shape: 1}}\ntune: {space: {B: 2}, reference: {fill: x, value: 1}}"
	if j := must(parse(referenced)); must(j.Fingerprint()) != must(must(j.Set("B=2")).Fingerprint()) {
		t.Error("a default that is not the reference changed the fingerprint")
	}
	if of("n: 4", "n: 5", "") == base || of("over: n", "over: 2*n", "") == base || of("", "", "int x;") == base {
		t.Error("a size, a step or a header left the fingerprint alone")
	}
}

func TestIdleKernelNeedsNoDevice(t *testing.T) {
	for step, want := range map[string]int{"{run: any, over: 1}": 3, "{run: k, over: 1}": 1} {
		j := must(parse("kernels: {k: {file: k.cl}, any: {params: '', body: ''}}\nsteps: "+step, "k.cl", "kernel void k() {}"))
		if len(j.Backends()) != want {
			t.Errorf("%s runs on %q", step, j.Backends())
		}
	}
}

type cancellingWriter context.CancelFunc

func (cancel cancellingWriter) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestInterruptWhileSavingPicture(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	j := must(parse("buffers: {x: {type: uint8, shape: [2, 2, 1], save: x.png}}"))
	err := j.RunTo(ctx, open(t, "cpu"), func(string) (io.Writer, error) { return cancellingWriter(cancel), nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSchema(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("job.json", must(jsonschema.UnmarshalJSON(strings.NewReader(job.Schema)))); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("job.json")
	validate := func(text []byte) error {
		var value any
		return errors.Join(yaml.Unmarshal(text, &value), schema.Validate(value))
	}
	for _, path := range append(must(filepath.Glob("../examples/jobs/*.yaml")), "testdata/v1/job.yaml") {
		if err := errors.Join(validate(must(os.ReadFile(path))), must(job.Load(path)).Check()); err != nil {
			t.Error(path, err)
		}
	}
	for _, bad := range []string{"step: []", "version: 2", "buffers: {x: {type: float, shape: 1}}", "steps: [{copy: x}]"} {
		if validate([]byte(bad)) == nil {
			t.Errorf("the schema accepts %s", bad)
		}
	}
}

func BenchmarkSmallJob(b *testing.B) {
	const text = `
kernels: {axpy: {params: "float a, const float& x, float& y", body: "y = a*x + y;"}}
vars: {a: 2.0}
buffers: {x: {load: x.npy}, y: {like: x, save: y.npy}}
steps: [{repeat: 10, steps: [{run: axpy, args: [a, x, y]}]}]`
	d, x := open(b, "cpu"), string(must(os.ReadFile("testdata/v1/x.npy")))
	j := must(parse(text, "x.npy", x))
	must(outputs(b, d, j))
	b.Run("parse", func(b *testing.B) {
		for b.Loop() {
			must(parse(text))
		}
	})
	b.Run("run", func(b *testing.B) {
		for b.Loop() {
			must(outputs(b, d, must(j.Set("a=3"))))
		}
	})
}
