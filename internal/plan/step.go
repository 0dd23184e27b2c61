package plan

import (
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// A fragment is the unit of fusion: a piece of a generated kernel, or a whole node.
type fragment struct {
	// Exactly one of kind and node is set.
	kind codegen.StepKind
	node NodeKind

	op *op.Op
	// hidden marks the planner's own bookkeeping, which Explain leaves out.
	hidden  bool
	kernel  *op.ForKernel
	args    []*op.Value
	touches []touch
	size    op.Dim
	guard   guard

	// source is the step that a FinishStep ends, or the node that a SignalStep
	// signals; reduction is the parameter that a FinishStep ends.
	source    *fragment
	reduction int

	body    []*fragment
	counted bool
	rounds  int64

	// index is the step's place in its list.
	index int
	group *group
	// after lists the earlier steps of its list that it depends on.
	after []dependence
	// latest is the last group that it could move to.
	latest int
}

// A guard makes steps do nothing unless flag is set. round tells the flag's
// successive values apart. The zero guard is always open.
type guard struct {
	flag  *op.Value
	round int
}

// A dependence that is not hard can be kept inside one kernel, in a register.
type dependence struct {
	on   *fragment
	hard bool
}

// reach says which threads see the memory of a touch.
type reach uint8

const (
	anywhere  reach = iota // any thread may touch any byte
	byElement              // each index touches its own element
	byCell                 // each thread has its own copy of the one element
)

// A touch is one use of memory by a step or a node.
type touch struct {
	place
	value *op.Value
	// load says that the old content matters.
	load, write bool
}

// Two touches of one place can share a register.
type place struct {
	op.Range
	reach reach
	ctype string
}

// end counts empty memory as one byte, so that edges, and with them the shape of
// the graph, stay as they are when a length passes through 0.
func (p *place) end() int64 { return p.Off + max(p.Len, 1) }

func (p *place) overlaps(o *place) bool {
	return p.Buffer == o.Buffer && max(p.Off, o.Off) < min(p.end(), o.end())
}

func (p *planner) touch(v *op.Value, access op.Access, reach reach, ctype string) touch {
	return touch{place{p.bindings.Value(v).Range, reach, ctype}, v, access&op.Read != 0, access&op.Write != 0}
}

// hazards finds the edges between a list of fragments or of nodes.
type hazards struct {
	graph hazard.Graph[op.BufferID]
	uses  []hazard.Use[op.BufferID]
}

// conflictsPerTouch is the Budget of the graph, which keeps planning linear.
const conflictsPerTouch = 32

func newHazards() *hazards {
	return &hazards{graph: hazard.Graph[op.BufferID]{Budget: conflictsPerTouch}}
}

// add returns the edges to the next in the list, which has these touches.
func (h *hazards) add(touches []touch) []hazard.Edge[op.BufferID] {
	h.uses = h.uses[:0]
	for i := range touches {
		t := &touches[i]
		use := hazard.Use[op.BufferID]{Space: t.Buffer, Lo: t.Off, Hi: t.end()}
		if t.load {
			use.Access |= op.Read
		}
		if t.write {
			use.Access |= op.Write
		}
		h.uses = append(h.uses, use)
	}
	return h.graph.Add(h.uses, hazard.Barrier{})
}

// findDependences fills in index and after for a list of steps.
func findDependences(steps []*fragment) {
	h := newHazards()
	for index, s := range steps {
		s.index = index
		for _, e := range h.add(s.touches) {
			on, inRegister := steps[e.From], false
			if e.Use != hazard.WholeSpace && e.FromUse != hazard.WholeSpace {
				at := s.touches[e.Use].place
				inRegister = at.reach != anywhere && at == on.touches[e.FromUse].place
			}
			s.after = append(s.after, dependence{on, !inRegister})
		}
	}
}
