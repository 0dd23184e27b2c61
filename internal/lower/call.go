package lower

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/kernflow/kernflow/internal/schedule"
)

// A call is one Do. It works in two passes, because only the whole list of its
// tasks shows which temporaries need a buffer.
type call struct {
	scope
	device *Dispatcher
	stream *schedule.Stream

	units []unit
	held  []*lowering
	// private holds the one unit that uses a temporary, until shared has it.
	private map[*Temp]*unit
	shared  map[*Temp]*Content

	jobs []schedule.Request
	uses []schedule.Use
}

// A unit is one task: a segment or, if that is nil, a step.
type unit struct {
	segment    *segment
	step       Step
	body, rest []unit
	// outer and after come from around the graph that the unit is a piece of.
	outer []Binding
	after []*schedule.Task
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (d *Dispatcher) newCall(s *schedule.Stream) *call {
	c := calls.Get().(*call)
	c.device, c.stream = d, s
	return c
}

// end gives back all that the call holds. work is its task, if it submitted one.
func (c *call) end(work *schedule.Task) {
	c.returnTemps(work)
	for _, l := range c.held {
		l.release()
	}
	c.close()
	clear(c.units)
	clear(c.held)
	clear(c.jobs)
	clear(c.uses)
	*c = call{scope: c.scope, units: c.units[:0], held: c.held[:0], jobs: c.jobs[:0], uses: c.uses[:0]}
	calls.Put(c)
}

// Do submits nodes to a stream of the device.
func (d *Dispatcher) Do(s *schedule.Stream, nodes []*Expr) *schedule.Task {
	if t := d.try(s, nodes, false); t != nil {
		return t
	}
	// Another Do with newer values came first. Keeping all such out for one more
	// try means that a slow Dynamic cannot lose for ever.
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.try(s, nodes, true)
}

func (d *Dispatcher) try(s *schedule.Stream, nodes []*Expr, alone bool) (work *schedule.Task) {
	c := d.newCall(s)
	defer func() {
		c.end(work)
		// Their buffers must not be collected before the tasks have their place.
		runtime.KeepAlive(nodes)
	}()
	c.gather(nodes)
	for i := range c.units {
		c.jobs = append(c.jobs, c.job(&c.units[i]))
	}
	if c.moment != 0 && !alone {
		d.turn.RLock()
		defer d.turn.RUnlock()
	}
	return s.Submit(&schedule.Batch{Requests: c.jobs, Stamp: c.moment, Holders: c.holders, HoldBack: true})
}

// gather turns nodes into the call's units.
func (c *call) gather(nodes []*Expr) {
	for _, n := range nodes {
		if n != nil && n.Controls() && n.ran.Swap(true) {
			n = n.asGraph()
		}
		switch {
		case n == nil:
		case n.Kind < GroupOp && !n.Controls():
			c.units = append(c.units, unit{step: Step{Expr: n, Env: c.device.top, Failure: n.Err}})
		case n.Kind == GraphOp && n.Err == nil && !n.Serial && !c.device.top.serial:
			c.units = c.launch(c.units, &Step{Expr: n, Env: c.device.top})
		default:
			x := expander{scope: &c.scope, device: c.device}
			c.units = c.direct(c.units, x.expandNode(nil, n, c.device.top))
		}
	}
	for i := range c.units {
		c.findTemps(&c.units[i], &c.units[i])
	}
}

// direct adds steps that belong to no planned graph. Each is a task of its own,
// except that a loop or a branch is planned for this one launch.
func (c *call) direct(units []unit, steps []Step) []unit {
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == DynamicOp:
			if s.Failure != nil {
				units = append(units, unit{step: *s})
			}
			units = c.direct(units, s.Steps)
		case s.Failure == nil && s.Kind == GraphOp:
			units = c.launch(units, s)
		case s.Controls():
			x := expander{scope: &c.scope, device: c.device}
			l := x.lower(s.name(), steps[i:i+1], nil)
			l.retain()
			c.held = append(c.held, l)
			units = l.units(units, l.pieces, nil, nil)
		default:
			units = append(units, unit{step: *s})
		}
	}
	return units
}

// launch adds the pieces of a graph.
func (c *call) launch(units []unit, s *Step) []unit {
	x := expander{scope: &c.scope, device: c.device, outer: s.Bindings}
	if s.Env.bindings != nil {
		x.outer = slices.Concat(s.Env.bindings, s.Bindings)
	}
	l, err := s.Graph.lowered(&x)
	if err != nil {
		return append(units, unit{step: Step{Expr: s.Expr, Env: s.Env, Failure: err}})
	}
	c.held = append(c.held, l)
	return l.units(units, l.pieces, x.outer, s.Env.after)
}

func (l *lowering) units(units []unit, pieces []piece, outer []Binding, after []*schedule.Task) []unit {
	for _, p := range pieces {
		u := unit{outer: outer, after: after}
		if p.step == nil {
			u.segment = l.segments[p.segment]
		} else {
			u.step, u.body, u.rest = *p.step, l.units(nil, p.body, outer, nil), l.units(nil, p.rest, outer, nil)
		}
		units = append(units, u)
	}
	return units
}

// findTemps notes the temporaries of u. once is u if it runs exactly once.
func (c *call) findTemps(u, once *unit) {
	if seg := u.segment; seg != nil {
		for _, i := range seg.varying {
			c.noteTemp(seg.slots[i].operand, once)
		}
		return
	}
	for _, o := range u.step.Operands {
		c.noteTemp(o, nil)
	}
	for _, use := range u.step.uses() {
		c.noteTemp(use.Operand, nil)
	}
	for _, inner := range [][]unit{u.body, u.rest} {
		for i := range inner {
			c.findTemps(&inner[i], nil)
		}
	}
}

func (c *call) job(u *unit) (job schedule.Request) {
	if u.segment != nil {
		job = c.segmentJob(u.segment, u.outer)
	} else {
		job = c.stepJob(u)
		job.Err, job.After = cmp.Or(u.step.Failure, job.Err), append(job.After, u.step.Env.after...)
	}
	if u.after != nil {
		job.After = slices.Concat(job.After, u.after)
	}
	return job
}
