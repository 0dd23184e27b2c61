package device

import (
	"fmt"
	"math"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
	"github.com/kernflow/kernflow/internal/recent"
)

// Building or replaying more nodes than this is too slow for the caller of Do.
const maxInlineNodes = 256

// A graph is what the executor keeps for an op.Graph.
type graph struct {
	*op.Graph
	// template marks the graph of a single op.
	template bool

	// planning guards the fields up to mu. kernels holds those of users' programs.
	planning sync.Mutex
	kernels  map[*op.Kernel]*kernel
	keys     plan.Keys
	plans    recent.List[keyedPlan]
	// first and latest are the values of the first launch and of the latest.
	first, latest *op.Slots

	mu        sync.Mutex
	instances map[*queue]recent.List[*instance]
}

type keyedPlan struct {
	key string
	*executable
}

func (x *Executor) graph(source *op.Graph) *graph {
	x.graphsMu.Lock()
	defer x.graphsMu.Unlock()
	g := x.graphs[source]
	if g == nil {
		g = &graph{Graph: source, instances: map[*queue]recent.List[*instance]{}}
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
func (x *Executor) Explain(source *op.Graph, slots *op.Slots) (*op.Explanation, error) {
	g := x.graph(source)
	g.planning.Lock()
	defer g.planning.Unlock()
	if err := x.findKernels(g, true); err != nil {
		return nil, err
	}
	if err := x.checkGraph(g, slots); err != nil {
		return nil, err
	}
	// A plan that was made for other buffers would name those.
	return x.plan(g, slots).Explain(), nil
}

// prepareGraph returns the plan for w.
func (x *Executor) prepareGraph(w *op.Work, wait bool) (*executable, error) {
	e, err := x.planFor(x.graph(w.Graph), w.Slots, wait)
	if err == nil {
		err = x.load(e, wait)
	}
	if err != nil {
		return nil, err
	}
	steered := e.hasLoops && (!x.traits.Conditionals || w.Timing == op.TimeSteps)
	slowToBuild := e.Count > maxInlineNodes && e.launches.Load() < 2
	w.Blocks = w.Blocks || steered || slowToBuild
	return e, nil
}

// planFor returns a recent plan that holds for these values, or else a new one.
func (x *Executor) planFor(g *graph, slots *op.Slots, wait bool) (*executable, error) {
	g.planning.Lock()
	defer g.planning.Unlock()
	if len(g.plans) > 0 && plan.SameButScalars(g.latest, slots) {
		g.latest = slots
		return g.plans[0].executable, nil
	}
	if err := x.findKernels(g, wait); err != nil {
		return nil, err
	}
	if len(g.plans) == 0 {
		g.keys = plan.NewKeys(g.Ops, g.compiled)
	}
	key := g.keys.Key(slots)
	p, found := g.plans.Find(func(p keyedPlan) bool { return p.key == key })
	if !found {
		if err := x.checkGraph(g, slots); err != nil {
			return nil, err
		}
		p = keyedPlan{key, x.plan(g, slots)}
		if len(g.plans) == 0 {
			g.first = slots
		}
		g.plans.Add(p)
	}
	g.latest = slots
	return p.executable, nil
}

// plan plans a graph, or a single op, whose kernels are found and whose values are checked.
func (x *Executor) plan(g *graph, slots *op.Slots) *executable {
	return newExecutable(g, slots, plan.Build(g.Ops, slots, plan.Options{
		Passes: g.Passes, Target: x.target, MaxParamBytes: x.info.MaxParamBytes, Conditionals: x.traits.Conditionals,
		Compiled: g.compiled, First: g.first,
		AnySize: g.template, Checked: g.template && x.checks != nil && g.Ops[0].Kind == op.ForOp,
	}))
}

// findKernels finds the kernels of users' programs in a graph. wait is as for Prepare.
func (x *Executor) findKernels(g *graph, wait bool) (err error) {
	if g.kernels != nil {
		return nil
	}
	kernels := map[*op.Kernel]*kernel{}
	for o := range op.All(g.Ops) {
		if o.Kind == op.LaunchOp && kernels[o.Kernel] == nil {
			if kernels[o.Kernel], err = x.loader.programKernel(o.Kernel, wait); err != nil {
				return err
			}
		}
	}
	g.kernels = kernels
	return nil
}

func (g *graph) compiled(k *op.Kernel) *plan.Compiled { return &g.kernels[k].Compiled }

// signature returns that of o's kernel, if o is a LaunchOp of the graph.
func (g *graph) signature(o *op.Op) *op.Signature {
	if o.Kind != op.LaunchOp {
		return nil
	}
	return g.kernels[o.Kernel].Signature
}

func (x *Executor) check(o *op.Op, slots *op.Slots, sig *op.Signature) error {
	if o.Kind == op.CaptureOp && !x.traits.Graphs {
		return fmt.Errorf("%w: %s: Capture needs a CUDA device", op.ErrUnsupported, o.Name())
	}
	return o.Check(slots, sig)
}

func (x *Executor) checkGraph(g *graph, slots *op.Slots) error {
	for o := range op.All(g.Ops) {
		if err := x.check(o, slots, g.signature(o)); err != nil {
			return err
		}
	}
	if slots == nil {
		return nil
	}
	// The planner adds up the sizes of the temporaries, which must not overflow.
	room := int64(math.MaxInt64 / 2)
	for i := range slots.Values {
		if v := &slots.Values[i]; v.Buffer.IsTemp() {
			room -= v.Len
		}
		if room < 0 {
			return fmt.Errorf("%w: the temporaries of %s take exbibytes", op.ErrOutOfMemory, g.Name)
		}
	}
	return nil
}
