package lower

import (
	"errors"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/recent"
	"github.com/kernflow/kernflow/internal/schedule"
)

// The same exprs give the same ops and uses whether they are given to Do or make up a
// graph. In a graph a variable is a slot, and the uses are joined.
func TestDirectAndGraph(t *testing.T) {
	r := newRig(t)
	x, y, table := r.buffer("x"), r.buffer("y"), r.buffer("table")
	a, v := scalarVar("a", 3), bufferVar("v", y)
	exprs := []*Expr{
		fill(x),
		each(axpy, a, x, v),
		group("lookup", []Declaration{{table, true}}, each(axpy, nil, v, x)),
	}
	r.show("direct", exprs...)
	r.show("as a graph", graph("g", exprs...))
}

// New values fill the slots of the same graph. A binding inside a graph is a constant.
func TestVariables(t *testing.T) {
	r := newRig(t)
	x, y := r.buffer("x"), r.buffer("y")
	a, v := scalarVar("a", 3), bufferVar("v", y)
	g := graph("g", each(axpy, a, x, v))
	r.show("first", g)
	a.Set(scalar(4))
	r.show("after Set", g)
	bound := with(g, Binding{a, new(scalar(5))}, Binding{v, &Content{Buffer: r.buffer("z")}})
	r.show("bound for one launch", bound)
	r.show("bound inside another graph", graph("outer", bound, g))
}

// Steps that need the host cut a graph, and so does waiting for a future.
func TestCuts(t *testing.T) {
	r := newRig(t)
	x, y, data := r.buffer("x"), r.buffer("y"), &Slice{Bytes: make([]byte, 16)}
	far := newBuffer(newDispatcher(t), "far")
	event := func(kind Kind) *Expr { return &Expr{Kind: kind, Detail: &Detail{Event: &schedule.Event{Name: "e"}}} }
	after := group("", nil, fill(y))
	after.After = schedule.Succeeded()
	r.show("transfers", graph("g",
		leaf(UploadOp, op.CopyOp, x, data), each(axpy, nil, x, y), each(axpy, nil, y, x), leaf(DownloadOp, op.CopyOp, data, x)))
	r.show("host steps and events", graph("g", host("all"), host("some", Declaration{x, true}), event(RecordOp), event(AwaitOp)))
	r.show("a future", graph("g", fill(x), after, fill(x)))
	r.show("a copy between devices", graph("g", copyTo(y, x), copyTo(far, y)))

	serial := with(graph("g", fill(x), each(axpy, nil, x, y)))
	serial.Serial = true
	r.show("serial", serial)
}

// A loop stays on the device unless a step inside needs the host. What a body that may
// not run overwrites also counts as read, as it may keep its old content.
func TestLoops(t *testing.T) {
	r := newRig(t)
	x, y, cond := r.buffer("x"), r.buffer("y"), r.buffer("cond")
	r.show("repeat", repeat(3, fill(x)))
	r.show("while", while(cond, fill(x)))
	r.show("steered from the host", while(cond, fill(x), host("look", Declaration{x, true}), each(axpy, nil, x, y)))
}

// A temporary is the planner's only if one run of one segment has it to itself.
func TestTemporaries(t *testing.T) {
	r := newRig(t)
	x, s, tmp := r.buffer("x"), r.buffer("s"), temp()
	g := graph("g", copyTo(tmp, x), each(total, tmp, s))
	r.show("one segment", g)
	r.show("one segment twice", g, g)
	r.show("two segments", graph("g", copyTo(tmp, x), host("cut"), each(total, tmp, s)))
	r.show("direct", copyTo(tmp, x))
}

// A Dynamic's new values fill slots. A new shape makes a new graph, and an earlier one
// is used again.
func TestDynamic(t *testing.T) {
	r := newRig(t)
	x, y := r.buffer("x"), r.buffer("y")
	n := scalarVar("n", 0)
	results := []*Expr{each(axpy, nil, x, y), each(axpy, nil, y, x), fill(x), host("look")}
	g := graph("g", fill(y), dynamic("pick", func(reader *Reader) *Expr { return results[reader.Get(n).Go.(int)] }))
	for _, next := range []struct {
		title  string
		result int
	}{{"first", 0}, {"other buffers", 1}, {"another op", 2}, {"the first op again", 0}, {"a cut", 3}, {"a panic", 4}} {
		n.Set(scalar(next.result))
		r.show(next.title, g)
	}
}

// A request that fails keeps its uses, so that it spoils what it should have written.
func TestFailures(t *testing.T) {
	r := newRig(t)
	x, y := r.buffer("x"), r.buffer("y")
	far := newBuffer(newDispatcher(t), "far")
	bad := fill(x)
	bad.Err = errors.New("a bad argument")
	for _, e := range []*Expr{bad, each(axpy, nil, bufferVar("unset", nil), y), each(axpy, nil, far, y)} {
		r.show("direct and as a graph", e, graph("g", e))
	}
	closed := graph("closed", fill(x))
	outer := graph("outer", fill(y), closed)
	r.show("before Close", outer)
	closed.Graph.Close()
	r.show("after Close", closed, outer)
}

func TestGraphKeepsItsLastShapes(t *testing.T) {
	d := newDispatcher(t)
	x, n := newBuffer(d, "x"), scalarVar("n", 0)
	g := graph("g", dynamic("fills", func(reader *Reader) *Expr {
		fills := make([]*Expr, 1+reader.Get(n).Go.(int))
		for i := range fills {
			fills[i] = fill(x)
		}
		return group("", nil, fills...)
	}))
	var all []*heldGraph
	for i := range recent.Limit + 2 {
		n.Set(scalar(i))
		c := d.newCall(d.Default)
		c.gather(g)
		all = append(all, c.lists[0].lowering.shape...)
		c.end(nil)
	}
	for i, h := range all {
		if released := h.hold.Err() != nil; released != (i < 2) {
			t.Errorf("shape %d of %d is released: %t", i, len(all), released)
		}
	}
	g.Graph.Close()
	for i, h := range all {
		if h.hold.Err() == nil {
			t.Errorf("shape %d outlives its graph", i)
		}
	}
}
