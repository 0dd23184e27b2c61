package lower

import (
	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Explanation is the plan of a whole graph, pieces on the host included.
type Explanation struct {
	op.Explanation
	// Memory names the memory of each edge.
	Memory []string

	names map[op.BufferID]string
}

// Explain plans n with the variables as they are now.
func (d *Dispatcher) Explain(n *Expr) (*Explanation, error) {
	c := d.newCall(d.Default)
	defer c.end(nil)
	c.gather([]*Expr{n})
	e := &Explanation{names: map[op.BufferID]string{}}
	return e, d.Call(func() error { return e.add(c, c.units, -1) })
}

// ends are the first and the last launch of a piece, counted from 1.
type ends struct{ first, last int }

func (e *Explanation) add(c *call, units []unit, parent int) error {
	trackers := map[*schedule.Allocation]*hazard.Tracker[ends]{}
	var barriers barriers
	for i := range units {
		u := &units[i]
		job := c.job(u)
		if job.Err != nil {
			return job.Err
		}
		at := ends{first: len(e.Launches) + 1}
		var err error
		if u.segment != nil {
			at.last, err = e.addSegment(c, u, &job, parent)
		} else {
			at.last, err = at.first, e.addStep(c, u, parent)
		}
		if err != nil {
			return err
		}
		if at.last >= at.first {
			e.connect(trackers, job.Uses, at)
			barriers.connect(e, &job, at)
		}
	}
	return nil
}

func (e *Explanation) addStep(c *call, u *unit, parent int) error {
	launch := op.Launch{Steps: []string{u.step.name()}, Parent: parent, Note: "the graph is cut here, as this needs the host"}
	switch kind := u.step.Kind; {
	case u.step.Controls() || u.step.Op.Kind == op.CopyOp || u.step.Op.Kind == op.FillOp || kind == UploadOp || kind == DownloadOp:
		launch.Kind = u.step.Label()
	default:
		launch.Kind = map[Kind]string{DeviceOp: "kernel", HostOp: "host", RecordOp: "record", AwaitOp: "await"}[kind]
	}
	if u.step.Env.serial {
		launch.Note = "it runs by itself, for Serial or WithChecks"
	} else if u.step.Controls() {
		launch.Note = "the host steers it, as a step inside it needs the host"
	}
	e.Launches = append(e.Launches, launch)
	self := len(e.Launches) - 1
	if err := e.add(c, u.body, self); err != nil {
		return err
	}
	return e.add(c, u.rest, self)
}

func (e *Explanation) addSegment(c *call, u *unit, job *schedule.Request, parent int) (last int, err error) {
	part, err := c.device.Executor.Explain(job.Work.Graph, job.Work.Slots)
	if err != nil {
		return 0, err
	}
	for _, use := range job.Uses {
		if use.Memory != nil {
			e.names[use.Memory.ID] = use.Memory.Name()
		}
	}
	for i, buffer := range c.bind(u.segment, u.outer).buffers {
		if v, ok := u.segment.slots[i].operand.(*Var); ok && buffer != nil && buffer.Value.Len == buffer.Memory.Bytes {
			e.names[buffer.Memory.ID] = v.Name
		}
	}
	base := len(e.Launches)
	for _, launch := range part.Launches {
		if launch.Parent += base; launch.Parent < base {
			launch.Parent, last = parent, len(e.Launches)+1
		}
		e.Launches = append(e.Launches, launch)
	}
	for _, edge := range part.Edges {
		edge.From, edge.To = edge.From+base, edge.To+base
		name := e.names[edge.Range.Buffer]
		if edge.Range.Buffer == 0 {
			name = ""
		} else if name == "" {
			name = "scratch"
		}
		e.Edges, e.Memory = append(e.Edges, edge), append(e.Memory, name)
	}
	e.Notes, e.ScratchBytes = append(e.Notes, part.Notes...), max(e.ScratchBytes, part.ScratchBytes)
	return last, nil
}

// connect adds the edges that lead to a piece from those before it.
func (e *Explanation) connect(trackers map[*schedule.Allocation]*hazard.Tracker[ends], uses []schedule.Use, at ends) {
	linked := map[ends]bool{at: true}
	for _, u := range uses {
		if trackers[u.Memory] == nil {
			trackers[u.Memory] = new(hazard.Tracker[ends])
		}
		write := u.Access&op.Write != 0
		trackers[u.Memory].Conflicts(u.Lo, u.Hi, write, func(c hazard.Conflict[ends]) {
			if linked[c.User] {
				return
			}
			linked[c.User] = true
			edge := op.Edge{
				From: c.User.last - 1, To: at.first - 1, Reason: reason(c.Wrote, u.Access),
				Range: op.Range{Off: c.Lo, Len: c.Hi - c.Lo},
			}
			name := "a Go slice"
			if u.Memory != nil {
				name = u.Memory.Name()
			} else {
				edge.Range.Off -= u.Lo
			}
			e.Edges, e.Memory = append(e.Edges, edge), append(e.Memory, name)
		})
		trackers[u.Memory].Record(u.Lo, u.Hi, write, at)
	}
}

// barriers adds the edges of pieces that are ordered with all others.
type barriers struct {
	// last is the latest piece that all later ones wait for, and since holds the
	// pieces that none has waited for.
	last  ends
	since []ends
}

func (b *barriers) connect(e *Explanation, job *schedule.Request, at ends) {
	before := []ends{b.last}
	if job.AfterAll {
		before, b.since = b.since, nil
	}
	for _, from := range before {
		if from != (ends{}) {
			e.Edges, e.Memory = append(e.Edges, op.Edge{From: from.last - 1, To: at.first - 1, Reason: "barrier"}), append(e.Memory, "")
		}
	}
	if b.since = append(b.since, at); job.BeforeAll {
		b.last = at
	}
}

func reason(wrote bool, access op.Access) string {
	switch {
	case !wrote:
		return hazard.WriteAfterRead
	case access.Reads():
		return hazard.ReadAfterWrite
	}
	return hazard.WriteAfterWrite
}
