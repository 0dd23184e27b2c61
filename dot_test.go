package kernflow_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

//go:generate go test -run TestDOTGolden -update-dot .
//go:generate dot -Tsvg -o docs/images/solver.svg docs/images/solver.dot
//go:generate dot -Tsvg -o docs/images/shared.svg docs/images/shared.dot

var updateDOT = flag.Bool("update-dot", false, "rewrite the golden DOT files")

var (
	drawnMap = kf.For("map", "const float& x, float& y", "y = x;")
	drawnSum = kf.For("sum", "const float& x, sum float& total", "total += x;")
)

func drawingDevice(t *testing.T, spec string) *kf.Device {
	t.Helper()
	dev, err := kf.Open(t.Context(), spec)
	testenv.Need(t, spec, err)
	t.Cleanup(func() { dev.Close() })
	return dev
}

func namedBuffer[T any](t *testing.T, dev *kf.Device, name string, n int) *kf.Buffer[T] {
	t.Helper()
	b, err := kf.Alloc[T](dev, n)
	if err != nil {
		t.Fatal(err)
	}
	return b.Named(name)
}

func drawn(t *testing.T, opts kf.DOTOptions, graphs ...*kf.Graph) string {
	t.Helper()
	var out strings.Builder
	if err := kf.WriteDOT(t.Context(), &out, opts, graphs...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// graphviz runs dot, which must not even warn.
func graphviz(t *testing.T, format, source string) []byte {
	t.Helper()
	path, err := exec.LookPath("dot")
	testenv.Need(t, "graphviz", err)
	var warnings bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, "-T"+format)
	cmd.Stdin, cmd.Stderr = strings.NewReader(source), &warnings
	out, err := cmd.Output()
	if err != nil || strings.Contains(warnings.String(), "Warning: ") {
		t.Fatalf("dot: %v\n%s\n%s", err, &warnings, source)
	}
	return out
}

func drawnSolver() *kf.Graph {
	const side = 512
	var (
		laplacian = kf.For("laplacian", "const double* p, double& q", "q = 4*p[i];")
		dot       = kf.For("dot", "const double& x, const double& y, sum double& s", "s += x*y;")
		advance   = kf.For("advance", "double rr, double pq, const double& p, double& x", "x += rr/pq * p;")
		correct   = kf.For("correct", "double rr, double pq, const double& q, double& r", "r -= rr/pq * q;")
		turn      = kf.For("turn", "double next, double rr, const double& r, double& p", "p = r + next/rr * p;")
		check     = kf.For("check", "double goal, double next, double& rr, int& more", "rr = next; more = rr > goal;")

		x, r         = kf.NewBufferVar[float64]("x", nil), kf.NewBufferVar[float64]("r", nil)
		p, q         = kf.Temp[float64](side * side), kf.Temp[float64](side * side)
		rr, pq, next = kf.Temp[float64](1), kf.Temp[float64](1), kf.Temp[float64](1)
		more         = kf.Temp[int32](1)
	)
	return kf.NewGraph("conjugate gradients",
		kf.Copy(p, r), dot.Each(r, r, rr), kf.Fill(more, 1),
		kf.While(more, 1000,
			laplacian.Over(kf.D2(side, side), p, q),
			dot.Each(p, q, pq),
			advance.Each(rr, pq, p, x),
			correct.Each(rr, pq, q, r),
			dot.Each(r, r, next),
			turn.Each(next, rr, r, p),
			check.Each(kf.NewVar("goal", 1e-16), next, rr, more),
		))
}

func drawnParticles(t *testing.T, dev *kf.Device) []*kf.Graph {
	var (
		kick   = kf.For("kick", "float dt, const float& x, float& v", "v -= dt*x;")
		drift  = kf.For("drift", "float dt, const float& v, float& x", "x += dt*v;")
		energy = kf.For("energy", "const float& x, const float& v, sum float& total", "total += x*x + v*v;")

		dt, x, v = kf.NewVar("dt", float32(0.01)), kf.NewBufferVar[float32]("x", nil), kf.NewBufferVar[float32]("v", nil)
		total    = namedBuffer[float32](t, dev, "total", 1)
	)
	return []*kf.Graph{
		kf.NewGraph("step", kf.Repeat(10, kick.Each(dt, x, v), drift.Each(dt, v, x))),
		kf.NewGraph("measure", energy.Each(x, v, total), kf.Download(make([]float32, 1), total)),
	}
}

func drawnEveryStep(t *testing.T, dev *kf.Device) *kf.Graph {
	a, b := namedBuffer[float32](t, dev, "a", 8), namedBuffer[float32](t, dev, "b", 8)
	in, out := kf.NewBufferVar[float32]("in", nil), kf.NewBufferVar[float32]("out", nil)
	host, ready, total := make([]float32, 8), kf.NewEvent("ready"), kf.Temp[float32](1)
	pass := kf.NewGraph("pass", drawnMap.Each(in, out))
	return kf.NewGraph("all",
		kf.Host("load", func(context.Context) error { return nil }, host),
		kf.Upload(a, host),
		pass.With(in.Is(a), out.Is(b)), pass.With(in.Is(b), out.Is(a)),
		kf.Group("halves", kf.Fill(b.Slice(0, 4), 1), kf.Fill(b.Slice(4, 8), 2)),
		kf.If(namedBuffer[int32](t, dev, "flag", 1), kf.Repeat(2, drawnSum.Each(a, total)), drawnSum.Each(b, total)),
		kf.Record(ready, total), kf.Await(ready, in),
		kf.Dynamic("sized", func(s *kf.Scope) kf.Op { return kf.Fill(in.Get(s).Slice(0, 1), 0) }),
		kf.NewProgram(kf.CUDA, "").Kernel("ns::blur<float>").Launch(kf.Cover(kf.D2(64, 64), kf.D2(16, 16)), kf.ReadOnly(a), out),
		drawnMap.Each(a, "b"),
	)
}

func TestDOTGolden(t *testing.T) {
	dev := drawingDevice(t, "cpu")
	for path, got := range map[string]string{
		"docs/images/solver.dot":                drawn(t, kf.DOTOptions{HideData: true, LeftToRight: true}, drawnSolver()),
		"docs/images/shared.dot":                drawn(t, kf.DOTOptions{}, drawnParticles(t, dev)...),
		"internal/lower/dot/testdata/all.dot":   drawn(t, kf.DOTOptions{}, drawnEveryStep(t, dev)),
		"internal/lower/dot/testdata/style.dot": drawn(t, kf.DOTOptions{HideOrder: true, HideDetails: true, LeftToRight: true, Dark: true, Font: "Courier", FontSize: 10}, drawnSolver()),
	} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			if *updateDOT {
				if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r", ""), got); diff != "" {
				t.Errorf("go generate rewrites this file (-want +got):\n%s", diff)
			}
			graphviz(t, "svg", got)
		})
	}
}

var stepEdge = regexp.MustCompile(`s(\d+) -> s(\d+)`)

// drawnOrder lists the edges between steps, which are numbered as they are written.
func drawnOrder(t *testing.T, opts kf.DOTOptions, ops ...kf.Op) string {
	t.Helper()
	var edges []string
	for _, m := range stepEdge.FindAllStringSubmatch(drawn(t, opts, kf.NewGraph("g", ops...)), -1) {
		edges = append(edges, m[1]+">"+m[2])
	}
	slices.Sort(edges)
	return strings.Join(edges, " ")
}

func TestDOTOrder(t *testing.T) {
	dev := drawingDevice(t, "cpu")
	a, b, c := namedBuffer[float32](t, dev, "a", 8), namedBuffer[float32](t, dev, "b", 8), namedBuffer[float32](t, dev, "c", 8)
	u, v, low := kf.NewBufferVar[float32]("u", nil), kf.NewBufferVar[float32]("v", nil), kf.NewBufferVar("low", a.Slice(0, 4))
	host, event, cond, scalar := make([]float32, 12), kf.NewEvent("e"), kf.Temp[int32](1), kf.NewVar("s", 1)
	opaque := kf.NewProgram(kf.CUDA, "").Kernel("k")
	for _, test := range []struct {
		name, want string
		ops        []kf.Op
	}{
		{"a write waits for every reader", "0>2 1>2", []kf.Op{kf.Copy(b, a), kf.Copy(c, a), kf.Fill(a, 0)}},
		{"implied edges go", "0>1 1>2", []kf.Op{kf.Fill(a, 0), kf.Copy(b, a), drawnMap.Each(a, b)}},
		{"views", "0>2", []kf.Op{kf.Fill(a.Slice(0, 4), 0), kf.Fill(a.Slice(4, 8), 0), kf.Fill(low, 0)}},
		{"unbound variables", "0>2", []kf.Op{kf.Fill(u, 0), kf.Fill(v, 0), kf.Copy(a, u)}},
		{"Go slices", "0>1", []kf.Op{kf.Download(host[:8], a), kf.Upload(b, host[4:]), kf.Upload(c.Slice(0, 4), host[8:])}},
		{"a barrier", "0>2 1>2 2>3", []kf.Op{kf.Fill(a, 0), kf.Fill(b, 0), kf.Host("h", nil), kf.Fill(c, 0)}},
		{"events", "0>1 1>3 3>4", []kf.Op{kf.Fill(a, 0), kf.Record(event), kf.Fill(b, 0), kf.Await(event), kf.Fill(c, 0)}},
		{"Uses", "0>1 0>2", []kf.Op{kf.Fill(a, 0), kf.Uses(kf.Fill(b, 0), kf.ReadOnly(a)), kf.Copy(c, a)}},
		{"arms do not wait for each other", "0>1 1>2 1>3 3>4", []kf.Op{kf.Fill(a, 0), kf.If(cond, kf.Copy(b, a), kf.Fill(b, 0)), kf.Copy(c, b)}},
		{"unknown pointers", "0>2", []kf.Op{opaque.Over(kf.D1(1), scalar, a), opaque.Over(kf.D1(1), scalar, kf.ReadOnly(b)), kf.Copy(c, a), kf.Copy(u, b)}},
	} {
		if got := drawnOrder(t, kf.DOTOptions{}, test.ops...); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestDOTTakesSignaturesFromDevice(t *testing.T) {
	opts := kf.DOTOptions{Device: drawingDevice(t, "opencl")}
	a, b, c := kf.Temp[float32](1), kf.Temp[float32](1), kf.Temp[float32](1)
	k := kf.NewProgram(kf.OpenCL, "kernel void k(global const float* x, global float* y) { *y = *x; }").Kernel("k")
	if got := drawnOrder(t, opts, k.Over(kf.D1(1), a, b), k.Over(kf.D1(1), a, c), kf.Fill(a, 0)); got != "0>2 1>2" {
		t.Errorf("got %q, want two readers side by side", got)
	}
	broken := kf.NewGraph("g", kf.NewProgram(kf.OpenCL, "kernel void k() { oops; }").Kernel("k").Over(kf.D1(1)))
	if _, ok := errors.AsType[*kf.CompileError](kf.WriteDOT(t.Context(), io.Discard, opts, broken)); !ok {
		t.Error("a kernel that does not compile gave no CompileError")
	}
}

func TestDOTKeepsNamesAsText(t *testing.T) {
	for name, want := range map[string]string{
		`"]; x -> y [label="`: "", `a\N\G\l\`: "", `<b>&amp;</b> & 'é' %d`: "",
		"two\r\nlines": "two  lines", "bad\xff\x00": "bad\ufffd\ufffd", strings.Repeat("x", 1<<15): strings.Repeat("x", 120) + "…",
	} {
		if want == "" {
			want = name
		}
		step := kf.Host(name, nil, kf.NewBufferVar[float32](name, nil))
		var picture struct {
			Objects []struct {
				Draw []struct{ Text string } `json:"_ldraw_"`
			}
		}
		out := graphviz(t, "json", drawn(t, kf.DOTOptions{HideDetails: true}, kf.NewGraph(name, kf.Group(name, step))))
		if err := json.Unmarshal(out, &picture); err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, o := range picture.Objects {
			var text string
			for _, d := range o.Draw {
				text += d.Text
			}
			texts = append(texts, text)
		}
		if !slices.Equal(texts, slices.Repeat([]string{want}, 4)) {
			t.Errorf("got %q, want %q for the graph, the group, the step and the variable", texts, want)
		}
	}
}

func TestDOTDrawsEmptyThings(t *testing.T) {
	cond := kf.Temp[int32](1)
	graphviz(t, "svg", drawn(t, kf.DOTOptions{}))
	graphviz(t, "svg", drawn(t, kf.DOTOptions{}, kf.NewGraph("empty"), kf.NewGraph("",
		kf.Group(" ", kf.Host("", nil)), kf.Repeat(0), kf.If(cond, nil, nil), kf.While(nil, 1, kf.Fill(cond, 0)),
		kf.Uses(kf.Fill(cond, 0), 1), kf.Fill(kf.Temp[string](1), ""), kf.Dynamic("", func(*kf.Scope) kf.Op { return nil }))))
}

func TestDOTErrors(t *testing.T) {
	g, closed := kf.NewGraph("g", kf.Host("h", nil)), kf.NewGraph("closed")
	closed.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, pipe := io.Pipe()
	pipe.Close()
	for want, err := range map[string]error{
		"closed":           kf.WriteDOT(t.Context(), io.Discard, kf.DOTOptions{}, kf.NewGraph("outer", closed)),
		"graphs[1]":        kf.WriteDOT(t.Context(), io.Discard, kf.DOTOptions{}, g, nil),
		"Font":             kf.WriteDOT(t.Context(), io.Discard, kf.DOTOptions{Font: `a"b`}, g),
		"FontSize":         kf.WriteDOT(t.Context(), io.Discard, kf.DOTOptions{FontSize: -1}, g),
		"context canceled": kf.WriteDOT(cancelled, io.Discard, kf.DOTOptions{}, g),
		"closed pipe":      kf.WriteDOT(t.Context(), pipe, kf.DOTOptions{}, g),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func BenchmarkWriteDOT(b *testing.B) {
	for _, n := range []int{1_000, 10_000, 100_000} {
		memory := make([]kf.Memory[float32], n/10)
		for i := range memory {
			memory[i] = kf.Temp[float32](8)
		}
		ops := make([]kf.Op, n)
		for i := range ops {
			ops[i] = drawnMap.Each(memory[i*i%97], memory[i*7%len(memory)])
		}
		g := kf.NewGraph("g", ops...)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if err := kf.WriteDOT(b.Context(), io.Discard, kf.DOTOptions{}, g); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/step")
		})
	}
}
