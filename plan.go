package kernflow

import (
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// Plan is how a device runs a graph.
type Plan struct {
	Launches []Launch `json:"launches"`
	Edges    []Edge   `json:"edges"`
	// Notes says what the optimiser did beyond single launches.
	Notes []string `json:"notes"`
	// ScratchBytes is the memory that temporaries and reductions take.
	ScratchBytes int64 `json:"scratch_bytes"`
}

// Launch is one node of a [Plan].
type Launch struct {
	// Kind is "kernel", "capture", "repeat", "while", "if", "copy", "fill", "upload",
	// "download", "host", "record" or "await".
	Kind string `json:"kind"`
	// Steps names the steps that it runs, in order. A kernel with none does the
	// bookkeeping of loops and one-element results.
	Steps []string `json:"steps"`
	// Parent is the index of the loop or branch that it is in, or -1.
	Parent int `json:"parent"`
	// Lane numbers the chains of launches that run side by side.
	Lane int `json:"lane"`
	// Note says why it is apart from the launch before it.
	Note string `json:"note"`
}

// Edge says that one launch waits for another. An edge that others imply is left out.
type Edge struct {
	// From and To are indices of Launches.
	From int `json:"from"`
	To   int `json:"to"`
	// Reason is "read after write", "write after read", "write after write",
	// "barrier", or "lane" for an edge that only bounds the number of lanes.
	Reason string `json:"reason"`
	// Memory names the memory that causes the edge, and Off and Len its bytes.
	Memory string `json:"memory"`
	Off    int64  `json:"off"`
	Len    int64  `json:"len"`
	// Early says that the second kernel starts while the first ends.
	Early bool `json:"early"`
}

func newPlan(e *op.Explanation) *Plan {
	p := &Plan{Notes: e.Notes, ScratchBytes: e.ScratchBytes}
	for _, l := range e.Launches {
		p.Launches = append(p.Launches, Launch(l))
	}
	for _, edge := range e.Edges {
		p.Edges = append(p.Edges, Edge{
			From: edge.From, To: edge.To, Reason: edge.Reason, Early: edge.Early,
			Memory: edge.Memory, Off: edge.Range.Off, Len: edge.Range.Len,
		})
	}
	return p
}

// String lists the launches, each with the edges that lead to it.
func (p *Plan) String() string {
	var b strings.Builder
	into := make([][]Edge, len(p.Launches))
	for _, e := range p.Edges {
		into[e.To] = append(into[e.To], e)
	}
	indents := make([]string, len(p.Launches))
	for i, l := range p.Launches {
		if l.Parent >= 0 {
			indents[i] = indents[l.Parent] + "    "
		}
		steps := strings.Join(l.Steps, " + ")
		if steps == "" {
			steps = "(bookkeeping)"
		}
		fmt.Fprintf(&b, "%s%d %s: %s\n", indents[i], i, l.Kind, steps)
		for _, e := range into[i] {
			fmt.Fprintf(&b, "%s  %v\n", indents[i], e)
		}
		if l.Note != "" {
			fmt.Fprintf(&b, "%s  apart: %s\n", indents[i], l.Note)
		}
	}
	for _, note := range p.Notes {
		fmt.Fprintf(&b, "note: %s\n", note)
	}
	if p.ScratchBytes > 0 {
		fmt.Fprintf(&b, "scratch: %d bytes\n", p.ScratchBytes)
	}
	return b.String()
}

// String says what the edge waits for, and why.
func (e Edge) String() string {
	text := fmt.Sprintf("after %d: %s", e.From, e.Reason)
	if e.Memory != "" {
		text += fmt.Sprintf(" of %s, bytes %d to %d", e.Memory, e.Off, e.Off+e.Len)
	}
	if e.Early {
		text += " (starts early)"
	}
	return text
}
