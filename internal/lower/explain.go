package lower

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Explain plans e with the variables as they are now.
func (d *Dispatcher) Explain(e *Expr) (*op.Explanation, error) {
	c := d.newCall(d.Default)
	defer c.end(nil)
	c.gather(e)
	x := &explainer{call: c, names: map[op.BufferID]string{}}
	return &x.Explanation, d.Call(func() (err error) {
		top := &requestList{parent: -1}
		for i := 0; i < len(c.lists) && err == nil; i++ {
			err = x.addSteps(top, &c.lists[i], c.lists[i].steps)
		}
		return err
	})
}

type explainer struct {
	op.Explanation
	call  *call
	names map[op.BufferID]string
}

// A requestList is the requests of a graph, of a loop's body or of an arm of a branch.
type requestList struct {
	// parent is the index of the loop or the branch, or -1.
	parent  int
	hazards hazard.Graph[*schedule.Allocation]
	// last has the index of each request's last launch.
	last []int
}

func (x *explainer) addSteps(list *requestList, l *stepList, steps []Step) error {
	for i := range steps {
		s := &steps[i]
		var r schedule.Request
		x.call.fill(&r, l, s)
		if r.Err != nil {
			return r.Err
		}
		first := len(x.Launches)
		last := first
		var err error
		if seg := l.segment(s); seg != nil {
			x.nameMemory(seg, l, r.Uses)
			last, err = x.addSegment(&r.Work, list.parent)
		} else {
			err = x.addStep(l, s, list.parent)
		}
		if err != nil {
			return err
		}
		if s.Kind == UploadOp {
			// An edge names its first cause, and a buffer tells more than "a Go slice".
			slices.Reverse(r.Uses[:2])
		}
		if last >= first {
			x.addEdges(list, &r, first)
			list.last = append(list.last, last)
		}
	}
	return nil
}

func (x *explainer) addStep(l *stepList, s *Step, parent int) error {
	note := "the graph is cut here, as this needs the host"
	if s.Env.serial {
		note = "it runs by itself, for Serial or WithChecks"
	} else if s.IsControlFlow() {
		note = "the host steers it, as a step inside it needs the host"
	}
	self := len(x.Launches)
	launch := op.Launch{Kind: s.kindName(), Steps: []string{s.name()}, Parent: parent, Note: note}
	x.Launches = append(x.Launches, launch)
	if err := x.addSteps(&requestList{parent: self}, l, s.Inner); err != nil {
		return err
	}
	return x.addSteps(&requestList{parent: self}, l, s.Otherwise)
}

func (s *Step) kindName() string {
	if s.IsControlFlow() || s.Op.Kind.IsBuiltIn() {
		return s.Label()
	}
	return map[Kind]string{DeviceOp: "kernel", HostOp: "host", RecordOp: "record", AwaitOp: "await"}[s.Kind]
}

// nameMemory names the buffers of a segment. One that a variable holds whole takes its name.
func (x *explainer) nameMemory(seg *segment, l *stepList, uses []schedule.Use) {
	for _, use := range uses {
		if use.Memory != nil {
			x.names[use.Memory.ID] = use.Memory.Name()
		}
	}
	for i, buffer := range x.call.slotValues(seg, l.bindings).buffers {
		v, isVar := seg.slots[i].operand.(*Var)
		if isVar && buffer != nil && buffer.Value.Len == buffer.Memory.Bytes {
			x.names[buffer.Memory.ID] = v.Name
		}
	}
}

// addSegment adds the executor's plan, and returns its last outermost launch, or -1.
func (x *explainer) addSegment(w *op.Work, parent int) (last int, err error) {
	plan, err := x.call.dispatcher.Executor.Explain(w.Graph, w.Slots)
	if err != nil {
		return 0, err
	}
	base, last := len(x.Launches), -1
	for i, launch := range plan.Launches {
		if launch.Parent < 0 {
			launch.Parent, last = parent, base+i
		} else {
			launch.Parent += base
		}
		x.Launches = append(x.Launches, launch)
	}
	for _, edge := range plan.Edges {
		edge.From += base
		edge.To += base
		if edge.Range.Buffer != 0 {
			edge.Memory = cmp.Or(x.names[edge.Range.Buffer], "scratch")
		}
		x.Edges = append(x.Edges, edge)
	}
	x.Notes = append(x.Notes, plan.Notes...)
	x.ScratchBytes = max(x.ScratchBytes, plan.ScratchBytes)
	return last, nil
}

// addEdges adds those from the earlier requests of a list to the first launch of r.
func (x *explainer) addEdges(list *requestList, r *schedule.Request, first int) {
	uses := make([]hazard.Use[*schedule.Allocation], len(r.Uses))
	for i, u := range r.Uses {
		uses[i] = hazard.Use[*schedule.Allocation]{Space: u.Memory, Lo: u.Lo, Hi: u.Hi, Access: u.Access}
	}
	linked := map[int]bool{}
	for _, e := range list.hazards.Add(uses, r.Barrier) {
		edge := op.Edge{From: list.last[e.From], To: first, Reason: e.Reason}
		edge.Range.Off, edge.Range.Len = e.Lo, e.Hi-e.Lo
		switch {
		case e.Reason == hazard.BarrierReason:
		case linked[e.From]:
			continue
		case e.Space != nil:
			edge.Memory = e.Space.Name()
		default:
			edge.Range.Off -= uses[e.Use].Lo
			edge.Memory = "a Go slice"
		}
		linked[e.From] = true
		x.Edges = append(x.Edges, edge)
	}
}
