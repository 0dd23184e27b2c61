package plan

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kernflow/kernflow/internal/op"
)

var update = flag.Bool("update", false, "write the golden plans")

// An example names its buffers, and compares its plan with testdata/NAME.plan.
type example struct {
	*testing.T
	names    map[op.BufferID]string
	bindings op.Slots
}

func newExample(t *testing.T) *example { return &example{T: t, names: map[op.BufferID]string{}} }

func (e *example) buffer(name string, t op.Type, n int64) op.Value {
	id := op.BufferID(len(e.names) + 1)
	e.names[id] = name
	return memory(id, t, n)
}

func (e *example) check(name string, opts Options, ops ...op.Op) {
	e.Helper()
	p := Build(ops, &e.bindings, opts)
	var out strings.Builder
	for _, note := range p.notes {
		fmt.Fprintln(&out, "#", note)
	}
	fmt.Fprintln(&out, "# scratch memory:", p.ScratchBytes, "bytes")
	e.write(&out, p.Nodes, "")
	path := filepath.Join("testdata", name+".plan")
	if *update {
		if err := os.WriteFile(path, []byte(out.String()), 0o644); err != nil {
			e.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r", ""), out.String()); diff != "" {
		e.Errorf("%s has changed (%v); if that is meant, run with -update:\n%s", path, err, diff)
	}
}

// write gives each node a line: its steps, the nodes that it waits for, and what it
// takes. A star marks memory that is stored to, and $3 is a block of scratch memory.
func (e *example) write(out *strings.Builder, nodes []Node, indent string) {
	for i := range nodes {
		n := &nodes[i]
		fmt.Fprintf(out, "%s%d %s", indent, i, n.kindName())
		if n.Counted {
			fmt.Fprintf(out, " %d times", n.Rounds)
		} else if n.Condition == nil {
			fmt.Fprintf(out, " {%s} (%s)", runs(n.Steps()), runs(e.arguments(n)))
		}
		word := " after"
		if n.Early {
			word = " early after"
		}
		for _, d := range n.Deps {
			fmt.Fprintf(out, "%s %d", word, d.Index)
			word = ","
		}
		out.WriteString("\n")
		e.write(out, n.Body, indent+"    ")
	}
}

func (e *example) arguments(n *Node) (names []string) {
	for _, a := range n.Args {
		switch {
		case a.Kind == HandleArg:
			names = append(names, "signal")
		case a.Kind == ValueArg && a.Value.Slot != 0:
			names = append(names, "variable")
		case a.Kind == AddressArg:
			name := e.names[a.Value.Buffer]
			if a.Value.Buffer.IsTemp() {
				name = fmt.Sprint("$", a.Value.Buffer-op.TempBuffer(0))
			}
			if a.Written {
				name = "*" + name
			}
			names = append(names, name)
		}
	}
	return names
}

// runs joins words, and counts those that repeat.
func runs(words []string) string {
	var list []string
	for len(words) > 0 {
		n := slices.IndexFunc(append(words, ""), func(w string) bool { return w != words[0] })
		if list = append(list, words[0]); n > 1 {
			list[len(list)-1] += fmt.Sprint(" ×", n)
		}
		words = words[n:]
	}
	return strings.Join(list, ", ")
}

// The seven steps of a round take three kernels. x += a*p sinks to the update of p.
func TestConjugateGradient(t *testing.T) {
	var (
		stencil = mustFor("stencil", "const double* p, double& q",
			"q = 2*p[i] - (i > 0 ? p[i-1] : 0) - (i < n-1 ? p[i+1] : 0);")
		dot      = mustFor("dot", "const double& a, const double& b, sum double& total", "total += a*b;")
		advance  = mustFor("advance", "double rr, double pq, const double& p, double& x", "x += (rr/pq)*p;")
		reduce   = mustFor("reduce", "double rr, double pq, const double& q, double& r", "r -= (rr/pq)*q;")
		turn     = mustFor("turn", "double next, double rr, const double& r, double& p", "p = r + (next/rr)*p;")
		converge = mustFor("converge", "double next, double& rr, int& going", "rr = next; going = next > 1e-20;")
	)
	e := newExample(t)
	vector := func(name string) op.Value { return e.buffer(name, op.Float64, 1<<14) }
	cell := func(name string) op.Value { return e.buffer(name, op.Float64, 1) }
	p, q, r, x, rr, pq, next := vector("p"), vector("q"), vector("r"), vector("x"), cell("rr"), cell("pq"), cell("next")
	going := e.buffer("going", op.Int32, 1)
	solver := while(going, 1000,
		each(stencil, p, q), each(dot, p, q, pq), each(advance, rr, pq, p, x), each(reduce, rr, pq, q, r),
		each(dot, r, r, next), each(turn, next, rr, r, p), each(converge, next, rr, going))
	e.check("solver_gpu", gpu, solver)
	e.check("solver_cpu", processor, solver)
}

// A chain is cut only where a kernel would take too long to compile.
func TestChain(t *testing.T) {
	e := newExample(t)
	x, y := e.buffer("x", op.Int32, 1024), e.buffer("y", op.Int32, 1024)
	e.bindings.Values = []op.Value{number(2)}
	chain := slices.Repeat([]op.Op{each(axpy, op.Value{Slot: 1}, x, y)}, 1000)
	e.check("chain_gpu", gpu, chain...)
	e.check("chain_cpu", processor, chain...)
}

// A temporary that is read by element stays in a register. Those that are read
// through pointers, one after the other, share their memory.
func TestTemporaries(t *testing.T) {
	const n = 1 << 20
	e := newExample(t)
	x, y := e.buffer("x", op.Int32, n), e.buffer("y", op.Int32, n)
	temp := func(k int) op.Value { return memory(op.TempBuffer(k), op.Int32, n) }
	e.check("temporary_in_register", gpu, each(square, x, temp(0)), each(axpy, number(2), temp(0), y))
	e.check("temporaries_shared", gpu,
		each(square, x, temp(0)), each(mirror, temp(0), y),
		each(square, y, temp(1)), each(mirror, temp(1), x),
		each(square, x, temp(2)), each(mirror, temp(2), y))
}

// Independent kernels run side by side, but on no more than 16 lanes.
func TestLanes(t *testing.T) {
	e := newExample(t)
	x, y := e.buffer("x", op.Int32, 20), e.buffer("y", op.Int32, 20)
	var ops []op.Op
	for k := range y.Count() {
		ops = append(ops, launch(x, slice(y, k, 1)))
	}
	e.check("lanes", gpu, append(ops, launch(y, x))...)
}

// A new value of a variable that six kernels use patches one node.
func TestHoisting(t *testing.T) {
	e := newExample(t)
	x, y := e.buffer("x", op.Int32, 1024), e.buffer("y", op.Int32, 1024)
	e.bindings.Values = []op.Value{number(2)}
	round := []op.Op{each(axpy, op.Value{Slot: 1}, x, y), launch(y, x)}
	e.check("hoisting", gpu, slices.Repeat(round, minHoistedUsers)...)
}

// A body holds many rounds, which fuse. The rounds that are left over follow it.
func TestRepeat(t *testing.T) {
	e := newExample(t)
	x, y := e.buffer("x", op.Int32, 1024), e.buffer("y", op.Int32, 1024)
	loop := repeat(1_000_003, each(axpy, number(2), x, y))
	e.check("repeat_gpu", gpu, loop)
	e.check("repeat_cpu", processor, loop)
}

// The kernel that ends the sum also makes the choice.
func TestIf(t *testing.T) {
	e := newExample(t)
	x, y, cond := e.buffer("x", op.Int32, 1024), e.buffer("y", op.Int32, 1024), e.buffer("cond", op.Int32, 1)
	e.check("if", gpu, each(total, x, cond), branch(cond, []op.Op{each(square, x, y)}, []op.Op{each(mirror, x, y)}))
}
