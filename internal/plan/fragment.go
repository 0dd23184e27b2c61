package plan

import (
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// A fragment is the unit of fusion: a piece of a generated kernel, or a whole node.
type fragment struct {
	// kind is set for a piece of a generated kernel, and node for a whole node.
	kind codegen.StepKind
	node NodeKind

	op *op.Op
	// hidden marks the planner's own bookkeeping, which Explain leaves out.
	hidden bool
	kernel *op.ForKernel
	args   []*op.Value
	uses   []use
	size   op.Dim
	guard  guard

	// source is the fragment that a FinishStep ends, or the node that a SignalStep
	// signals; reduction is the parameter that a FinishStep ends.
	source    *fragment
	reduction int

	// These describe a loop or a branch, as in Node.
	body    []*fragment
	counted bool
	rounds  int64

	// index is the fragment's place in its list.
	index int
	group *group
	// after lists the earlier fragments of its list that it depends on.
	after []dependence
	// latest is the last group that it could move to.
	latest int
}

func (f *fragment) isWholeNode() bool { return f.kind == 0 }

// runsKernel reports whether f runs the body of a For kernel, with args for its parameters.
func (f *fragment) runsKernel() bool {
	return f.kind == codegen.ElementStep || f.kind == codegen.CellStep
}

// A guard makes fragments do nothing unless flag is set. round tells the flag's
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

// reach says which threads see the memory of a use.
type reach uint8

const (
	anywhere  reach = iota // any thread may reach any byte
	byElement              // each index uses its own element
	byCell                 // each thread has its own copy of the one element, which is called a cell
)

// A use is one access to memory by a fragment or a node. It reads if the old content matters.
type use struct {
	place
	op.Access
	value *op.Value
}

// Two uses of one place can share a register.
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

func (p *planner) newUse(v *op.Value, access op.Access, reach reach, ctype string) use {
	return use{place{p.slots.Value(v).Range, reach, ctype}, access, v}
}

// conflictsPerUse is the Budget of a hazard.Graph, which keeps planning linear.
const conflictsPerUse = 32

// newEdgeFinder returns a function that is given the uses of each fragment or node of a
// list in turn, and returns the edges to it.
func newEdgeFinder() func([]use) []hazard.Edge[op.BufferID] {
	graph := hazard.Graph[op.BufferID]{Budget: conflictsPerUse}
	var ranges []hazard.Use[op.BufferID]
	return func(uses []use) []hazard.Edge[op.BufferID] {
		ranges = ranges[:0]
		for _, u := range uses {
			ranges = append(ranges, hazard.Use[op.BufferID]{Space: u.Buffer, Lo: u.Off, Hi: u.end(), Access: u.Access})
		}
		return graph.Add(ranges, hazard.Barrier{})
	}
}

// findDependences fills in index and after for a list of fragments.
func findDependences(fragments []*fragment) {
	edgesTo := newEdgeFinder()
	for index, f := range fragments {
		f.index = index
		for _, e := range edgesTo(f.uses) {
			on, inRegister := fragments[e.From], false
			if e.Use < len(f.uses) && e.FromUse < len(on.uses) {
				at := f.uses[e.Use].place
				inRegister = at.reach != anywhere && at == on.uses[e.FromUse].place
			}
			f.after = append(f.after, dependence{on, !inRegister})
		}
	}
}
