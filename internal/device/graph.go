package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

const (
	// A graph keeps this many plans, and on each queue this many instances.
	maxRecent = 8
	// Building or replaying more nodes than this is too slow for the caller of Do.
	maxInlineNodes = 256
)

// A graph is what the executor keeps for an op.Graph.
type graph struct {
	*op.Graph

	// planning guards the fields up to mu.
	planning sync.Mutex
	compiled map[*op.Kernel]*kernel
	keys     plan.Keys
	// plans has the one used last first. It was used with the bindings latest.
	plans         []keyedPlan
	first, latest *op.Slots

	mu sync.Mutex
	// instances has, for each queue, the one used last first.
	instances map[*queue][]*instance
}

type keyedPlan struct {
	key string
	*runnable
}

func (x *Executor) graph(source *op.Graph) *graph {
	x.graphsMu.Lock()
	defer x.graphsMu.Unlock()
	g := x.graphs[source]
	if g == nil {
		g = &graph{Graph: source, instances: map[*queue][]*instance{}}
		x.graphs[source] = g
	}
	return g
}

// Release implements op.Executor.
func (x *Executor) Release(source *op.Graph) {
	x.graphsMu.Lock()
	g := x.graphs[source]
	delete(x.graphs, source)
	x.graphsMu.Unlock()
	if g != nil {
		g.release(func(*queue) bool { return true })
	}
}

func (g *graph) release(on func(*queue) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for q, instances := range g.instances {
		if on(q) {
			for _, in := range instances {
				in.close()
			}
			delete(g.instances, q)
		}
	}
}

// Explain implements op.Executor.
func (x *Executor) Explain(source *op.Graph, b *op.Slots) (*op.Explanation, error) {
	g := x.graph(source)
	g.planning.Lock()
	defer g.planning.Unlock()
	if _, err := x.findKernels(g, true); err != nil {
		return nil, err
	}
	// A plan that was made for other buffers would name those.
	r, err := x.plan(g, b)
	if err != nil {
		return nil, err
	}
	return r.Explain(), nil
}

func (x *Executor) prepareGraph(w *op.Work, wait bool) (*runnable, error) {
	r, err := x.planFor(x.graph(w.Graph), w.Slots, wait)
	if r == nil {
		return nil, err
	}
	if ok, err := x.load(r, wait); !ok {
		return nil, err
	}
	steered := r.loops && (!x.traits.Conditionals || w.Timing == op.TimeSteps)
	w.Blocks = w.Blocks || steered || r.Count > maxInlineNodes && r.launches.Load() < 2
	return r, nil
}

// planFor returns a recent plan that holds for b, or else a new one.
func (x *Executor) planFor(g *graph, b *op.Slots, wait bool) (*runnable, error) {
	g.planning.Lock()
	defer g.planning.Unlock()
	if len(g.plans) > 0 && plan.SameButScalars(g.latest, b) {
		g.latest = b
		return g.plans[0].runnable, nil
	}
	if ok, err := x.findKernels(g, wait); !ok {
		return nil, err
	}
	key := g.keys.Key(b)
	i := slices.IndexFunc(g.plans, func(p keyedPlan) bool { return p.key == key })
	if i < 0 {
		r, err := x.plan(g, b)
		if err != nil {
			return nil, err
		}
		if len(g.plans) == 0 {
			g.first = b
		}
		g.plans = append(g.plans[:min(len(g.plans), maxRecent-1)], keyedPlan{key, r})
		i = len(g.plans) - 1
	}
	moveToFront(g.plans, i)
	g.latest = b
	return g.plans[0].runnable, nil
}

func moveToFront[T any](list []T, i int) {
	front := list[i]
	copy(list[1:], list[:i])
	list[0] = front
}

var errNotLoaded = errors.New("kernflow: a kernel is not loaded")

// findKernels finds the users' own kernels in a graph. Without wait it reports
// false rather than compile.
func (x *Executor) findKernels(g *graph, wait bool) (bool, error) {
	if g.compiled != nil {
		return true, nil
	}
	compiled := map[*op.Kernel]*kernel{}
	err := op.Walk(g.Ops, func(o *op.Op) (err error) {
		if o.Kind != op.LaunchOp || compiled[o.Kernel] != nil {
			return nil
		}
		if compiled[o.Kernel], err = x.code.compiled(o.Kernel, wait); err == nil && compiled[o.Kernel] == nil {
			return errNotLoaded
		}
		return err
	})
	if errors.Is(err, errNotLoaded) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	g.compiled, g.keys = compiled, plan.NewKeys(g.Ops, x.options(0, compiled).Compiled)
	return true, nil
}

func (x *Executor) checkGraph(g *graph, b *op.Slots) error {
	return op.Walk(g.Ops, func(o *op.Op) error {
		var sig *op.Signature
		if o.Kind == op.LaunchOp {
			sig = g.compiled[o.Kernel].Signature
		}
		return x.check(o, b, sig)
	})
}

// checkTemporaries refuses sizes whose sum would overflow in the planner.
func checkTemporaries(g *graph, b *op.Slots) error {
	room := int64(math.MaxInt64 / 2)
	for i := 0; b != nil && i < len(b.Values); i++ {
		if v := &b.Values[i]; v.Buffer.IsTemp() {
			if room -= v.Len; room < 0 {
				return fmt.Errorf("%w: the temporaries of %s take exbibytes", op.ErrOutOfMemory, g.Name)
			}
		}
	}
	return nil
}

func (x *Executor) plan(g *graph, b *op.Slots) (*runnable, error) {
	if err := cmp.Or(x.checkGraph(g, b), checkTemporaries(g, b)); err != nil {
		return nil, err
	}
	opts := x.options(g.Passes, g.compiled)
	opts.First = g.first
	slots := 0
	if b != nil {
		slots = len(b.Values)
	}
	r := newRunnable(plan.Build(g.Ops, b, opts), g.compiled, slots)
	r.graph = g
	return r, nil
}
