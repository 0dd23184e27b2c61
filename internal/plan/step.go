package plan

import (
	"slices"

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

// trackers finds the conflicts in a sequence of touches.
type trackers[T comparable] map[op.BufferID]*tracker[T]

type tracker[T comparable] struct {
	hazard.Tracker[T]
	// end bounds the touches so far, and credit is how many conflicts they may yet have.
	end    int64
	credit int
}

// Where steps write rows of a table and others read all of it, every pair conflicts.
// So once a buffer's touches have had this many conflicts each, the next user counts
// as writing the whole buffer, and stands in for all before it.
const conflictsPerTouch = 32

func (ts trackers[T]) of(t *touch) *tracker[T] {
	tr := ts[t.Buffer]
	if tr == nil {
		tr = new(tracker[T])
		ts[t.Buffer] = tr
	}
	return tr
}

// add visits the conflicts of one user's touches, and then records them.
func (ts trackers[T]) add(touches []touch, user func(*place) T, visit func(*touch, hazard.Conflict[T])) {
	own := len(touches)
	for i := 0; i < len(touches); i++ {
		t := &touches[i]
		tr := ts.of(t)
		if tr.credit < 0 && i < own {
			whole := place{Range: op.Range{Buffer: t.Buffer, Len: tr.end}}
			touches, tr.credit = append(slices.Clip(touches), touch{whole, t.value, t.load, true}), 0
		}
		tr.end, tr.credit = max(tr.end, t.end()), tr.credit+conflictsPerTouch
		tr.Conflicts(t.Off, t.end(), t.write, func(c hazard.Conflict[T]) {
			if visit(t, c); i < own {
				tr.credit--
			}
		})
	}
	for i := range touches {
		t := &touches[i]
		ts.of(t).Record(t.Off, t.end(), t.write, user(&t.place))
	}
}

// findDependences fills in index and after for a list of steps.
func findDependences(steps []*fragment) {
	type user struct {
		step  *fragment
		place *place
	}
	ts := trackers[user]{}
	for index, s := range steps {
		s.index = index
		ts.add(s.touches, func(at *place) user { return user{s, at} }, func(t *touch, c hazard.Conflict[user]) {
			s.after = append(s.after, dependence{c.User.step, t.reach == anywhere || t.place != *c.User.place})
		})
	}
}
