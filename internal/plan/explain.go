package plan

import (
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

func (p *planner) note(text string) {
	// Unrolling repeats a note, and so does a graph of many like steps.
	const recent = 16
	if notes := p.plan.notes; !slices.Contains(notes[max(0, len(notes)-recent):], text) {
		p.plan.notes = append(notes, text)
	}
}

// Explain describes the plan.
func (p *Plan) Explain() *op.Explanation {
	e := &op.Explanation{Notes: p.notes, ScratchBytes: p.ScratchBytes}
	explain(e, p.Nodes, -1)
	return e
}

func explain(e *op.Explanation, nodes []Node, parent int) {
	indices := make([]int, len(nodes))
	for i := range nodes {
		n := &nodes[i]
		indices[i] = len(e.Launches)
		launch := op.Launch{Kind: n.kindName(), Steps: n.Steps(), Parent: parent, Lane: n.lane}
		if i > 0 {
			launch.Note = n.group.why
		}
		e.Launches = append(e.Launches, launch)
		for _, d := range n.Deps {
			edge := op.Edge{From: indices[d.Index], To: indices[i], Reason: d.reason, Range: d.cause, Early: n.Early}
			e.Edges = append(e.Edges, edge)
		}
		explain(e, n.Body, indices[i])
	}
}

// Steps names the user's steps that the node runs.
func (n *Node) Steps() (names []string) {
	for _, f := range n.group.fragments {
		if f.kind == codegen.FinishStep {
			names = append(names, f.op.Name()+" (end of "+f.kernel.Params[f.reduction].Name+")")
		} else if !f.hidden {
			names = append(names, f.op.Name())
		}
	}
	return names
}

var kindNames = [...]string{
	GeneratedNode: "kernel", CompiledNode: "kernel", CaptureNode: "capture", WhileNode: "while", IfNode: "if",
}

func (n *Node) kindName() string {
	if n.Kind == WhileNode && n.Op.Kind == op.RepeatOp {
		return "repeat"
	}
	return kindNames[n.Kind]
}
