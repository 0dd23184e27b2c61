package lower

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// maxDepth stops a Dynamic function that returns itself.
const maxDepth = 1000

// Step is a node in its place. Groups and nested graphs have become its Env, so a
// step is a leaf, a loop, a branch, a Dynamic with its result as Body, or a graph
// that is launched as a whole.
type Step struct {
	*Expr
	Env          *Env
	Steps, Other []Step
	// Failure is why the step cannot run, if that is known.
	Failure error
	// reads is what a Dynamic has read, without those nested in it.
	reads []Binding
	// cut says that the step, or one inside it, needs the host.
	cut bool
}

// Env is what surrounds a step.
type Env struct {
	// Path names the graphs and groups around the step, outermost first.
	Path  []string
	Uses  []Use
	group string
	after []*schedule.Task
	// bindings are those of the graphs around the step, innermost last.
	bindings []Binding
	// lifted says that a Dynamic made the step, so all its values may change.
	lifted bool
	// whole says that a graph stays one step, to be launched with its own plan.
	whole  bool
	serial bool
	depth  int
	// failure is set if the steps stand only for what a failed op would have written.
	failure error
}

func (e *Env) named(name string) *Env {
	inner := *e
	if inner.depth++; name != "" {
		if inner.Path, inner.group = append(slices.Clip(e.Path), name), name; e.group != "" {
			inner.group = e.group + "/" + name
		}
	}
	return &inner
}

func (s *Step) name() string {
	if s.Env.group == "" {
		return s.Label()
	}
	return s.Env.group + "/" + s.Label()
}

// uses lists what the step touches besides its arguments.
func (s *Step) uses() []Use {
	if s.Detail == nil || s.Uses == nil {
		return s.Env.Uses
	}
	return slices.Concat(s.Uses, s.Env.Uses)
}

// An expander turns nodes into steps.
type expander struct {
	*scope
	// device may be nil if the steps are only looked at.
	device *Dispatcher
	// outer holds the bindings of the launch, which are not a part of its shape.
	outer []Binding
	// graphs and copies list what the steps depend on besides Dynamic functions.
	graphs []*Graph
	copies []copyPlace
	// tooDeep ends an expansion, which could otherwise branch at every level.
	tooDeep bool
}

// A copyPlace notes whether a variable that a Copy takes was on another device.
type copyPlace struct {
	variable *Var
	bindings []Binding
	foreign  bool
}

func visible(outer []Binding, env *Env) []Binding {
	if env.bindings == nil {
		return outer
	}
	return slices.Concat(outer, env.bindings)
}

func (x *expander) expand(steps []Step, nodes []*Expr, env *Env) []Step {
	steps = slices.Grow(steps, len(nodes))
	for _, n := range nodes {
		if n != nil && !x.tooDeep {
			steps = x.expandNode(steps, n, env)
		}
	}
	return steps
}

func (x *expander) expandNode(steps []Step, n *Expr, env *Env) []Step {
	s := Step{Expr: n, Env: env, Failure: cmp.Or(env.failure, n.Err)}
	switch {
	case env.depth > maxDepth:
		x.tooDeep = true
		s.Expr, s.Failure = failedNode, fmt.Errorf("kernflow: ops are nested more than %d deep", maxDepth)
	case n.Kind == GroupOp:
		inner := env.named(n.Name)
		inner.failure = s.Failure
		if n.Uses != nil {
			inner.Uses = slices.Concat(env.Uses, n.Uses)
		}
		if n.After != nil {
			inner.after = append(slices.Clip(env.after), n.After)
		}
		first := len(steps)
		if steps = x.expand(steps, n.Body, inner); n.After != nil && !anyWork(steps[first:]) {
			steps = x.expandNode(steps, idleNode, inner)
		}
		if n.Err == nil {
			return steps
		}
	case n.Kind == GraphOp && n.Err == nil:
		body, err := n.Graph.body()
		if s.Failure = cmp.Or(s.Failure, err); err != nil || env.whole && env.Uses == nil && env.failure == nil && !env.serial && !n.Serial {
			break
		}
		x.graphs = append(x.graphs, n.Graph)
		inner := env.named(n.Graph.Name)
		inner.bindings, inner.serial = slices.Concat(env.bindings, n.Bindings), env.serial || n.Serial
		return x.expand(steps, body, inner)
	case n.Kind == DynamicOp:
		e := x.evaluate(n, visible(x.outer, env))
		inner := env.named(n.Name)
		s.reads, s.Failure = e.reads, cmp.Or(s.Failure, e.err)
		inner.lifted, inner.failure = true, s.Failure
		s.Steps = x.expand(nil, []*Expr{e.result}, inner)
	case n.Controls():
		inner := env.named("")
		inner.whole = false
		s.Steps, s.Other = x.expand(nil, n.Body, inner), x.expand(nil, n.Else, inner)
	case n.Kind == DeviceOp:
		s.cut = n.Op.Kind == op.CopyOp && x.crossesDevices(n, env)
	default:
		s.cut = n.Kind < GroupOp
	}
	s.cut = s.cut || env.serial || anyCut(s.Steps, env) || anyCut(s.Other, env)
	return append(steps, s)
}

var (
	failedNode = &Expr{Kind: GroupOp, Detail: &Detail{}}
	// idleNode does the waiting for an After that may have nothing else to run.
	idleNode = &Expr{Kind: HostOp, Detail: &Detail{
		Name: "after", Host: func(context.Context) error { return nil }, Uses: []Use{{new(Slice), true}},
	}}
)

func anyWork(steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.Kind < GroupOp || anyWork(s.Steps) })
}

func anyCut(steps []Step, around *Env) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.cut || len(s.Env.after) != len(around.after) })
}

func (x *expander) crossesDevices(n *Expr, env *Env) (crosses bool) {
	for _, o := range n.Operands {
		switch o := o.(type) {
		case *Buffer:
			crosses = crosses || x.device.foreign(o)
		case *Var:
			foreign := x.device.foreign(x.get(o, visible(x.outer, env)).Buffer)
			x.copies, crosses = append(x.copies, copyPlace{o, env.bindings, foreign}), crosses || foreign
		}
	}
	return crosses
}

// eachStep visits steps and all those inside them, parents first.
func eachStep(steps []Step, visit func(*Step)) {
	for i := range steps {
		visit(&steps[i])
		eachStep(steps[i].Steps, visit)
		eachStep(steps[i].Other, visit)
	}
}

// Outline returns the steps of a graph with the variables as they are now, for
// drawing. It needs no device.
func Outline(g *Graph) []Step {
	x := expander{scope: new(scope)}
	defer x.close()
	return x.expandNode(nil, &g.Expr, &Env{})
}

// Bound returns the value that a graph around the step gives v, or nil.
func (e *Env) Bound(v *Var) *Content {
	for _, b := range slices.Backward(e.bindings) {
		if b.Var == v {
			return b.Content
		}
	}
	return nil
}
