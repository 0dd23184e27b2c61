package tune_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

const compilerArgument = "serve-compiler"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == compilerArgument {
		must(0, tune.ServeCompiler(context.Background(), matmul(), os.Stdin, os.Stdout))
		return
	}
	m.Run()
}

func open(t *testing.T, spec string) *kf.Device {
	d, err := kf.Open(t.Context(), spec, kf.WithCacheDir("off"))
	testenv.Need(t, spec, err)
	t.Cleanup(func() { d.Close() })
	return d
}

// The kernel updates x in place, so it only passes if each trial starts afresh.
const inPlace = `
vars: {CODE: x += 1, count: 100}
kernels: {k: {params: "float& x, int64_t& big", defines: [CODE], body: "big += 1LL << 60; CODE;"}}
buffers:
  x: {type: float32, shape: 100, fill: 3, save: x.npy}
  big: {type: int64, shape: 100, save: big.npy}
setup: [{fill: "x[:1]", value: 7}]
steps: [{run: k, args: ["x[:count]", "big[:count]"]}]
tune: {space: {CODE: [x += 1]}}`

func TestBenchJudgesCandidates(t *testing.T) {
	t.Parallel()
	b := must(tune.NewBench(t.Context(), must(job.Parse("job.yaml", []byte(inPlace), nil)), open(t, "cpu")))
	defer b.Close()
	for _, c := range []struct {
		name, value string
		want        tune.Status
		reason      string
	}{
		{"CODE", "x += 1", tune.Passed, ""},
		{"CODE", "x += 1.00001f", tune.Passed, ""},
		{"CODE", "x += i == 57 ? 1.01f : 1", tune.Wrong, "x[57] is 4.01"},
		{"CODE", "x = NAN", tune.Wrong, "x[0] is NaN, and the reference has 8"},
		{"CODE", "x += 1; big++", tune.Wrong, "big differs"},
		{"CODE", "x += missing", tune.Uncompiled, "missing"},
		{"count", "0", tune.Wrong, "x[0] is 7"},
		{"count", "101", tune.Failed, "out of range"},
		{"count", "100", tune.Passed, ""},
	} {
		got := must(b.Evaluate(t.Context(), tune.Candidate{c.name: c.value}))
		if got.Status != c.want || !strings.Contains(got.Reason, c.reason) || (got.Time > 0) != (c.want == tune.Passed) {
			t.Errorf("got %+v, want %s with %q", got, c.want, c.reason)
		}
	}
}

func TestBenchNeedsWorkThatShows(t *testing.T) {
	t.Parallel()
	j := must(must(job.Parse("job.yaml", []byte(inPlace), nil)).Set("count=0"))
	if _, err := tune.NewBench(t.Context(), j, open(t, "cpu")); !strings.Contains(fmt.Sprint(err), "leave the outputs as they were") {
		t.Errorf("got %v", err)
	}
}

func TestMatrixProduct(t *testing.T) {
	t.Parallel()
	b := must(tune.NewBench(t.Context(), must(matmul().Set("n=37")), open(t, "opencl")))
	defer b.Close()
	if got := must(b.Evaluate(t.Context(), tune.Candidate{"BX": "8", "BY": "8", "BK": "4", "TM": "2", "TN": "8"})); got.Status != tune.Passed {
		t.Errorf("got %+v", got)
	}
	if got := must(b.Evaluate(t.Context(), tune.Candidate{"BX": "1024", "BY": "1024", "BK": "1"})); got.Status != tune.Failed {
		t.Errorf("a block of a million threads gave %+v", got)
	}
}

func TestCompilersFillTheCache(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	j, gpu := matmul(), kf.DeviceInfo{Backend: "cuda", Capability: kf.Capability{Major: 9}}
	testenv.Need(t, "nvrtc", j.Compile(t.Context(), "sm_90"))
	// The processes compile the matrix product, while the cpu runs a job with the same var.
	idle := must(job.Parse("job.yaml", []byte("vars: {TM: 1}\nbuffers: {x: {type: int8, shape: 1}}\nsteps: [{fill: x, value: 1}]"), nil))
	b := must(tune.NewBench(t.Context(), idle, open(t, "cpu")))
	defer b.Close()
	b.Compilers = tune.NewCompilers(gpu, 2, func() *exec.Cmd { return exec.Command(os.Args[0], compilerArgument) })
	defer b.Compilers.Close()
	for _, tm := range []string{"2", "0", "4"} {
		must(b.Evaluate(t.Context(), tune.Candidate{"TM": tm}))
	}
	if err := must(j.Set("TM=4")).Compile(t.Context(), "sm_90"); err != nil {
		t.Fatal(err)
	}
	if entries := must(kf.OpenCache("").List()); len(entries) != 3 {
		t.Errorf("the cache has %d entries, want those of TM=1, 2 and 4", len(entries))
	}

	b.Compilers = tune.NewCompilers(gpu, 2, func() *exec.Cmd { return exec.Command(os.Args[0], "-no-such-flag") })
	if _, err := b.Evaluate(t.Context(), tune.Candidate{"TM": "8"}); !strings.Contains(fmt.Sprint(err), "compiling TM=8 failed") {
		t.Errorf("a process that ends gave %v", err)
	}
}
