package op

// Explanation is a plan in the terms that its user wrote it in.
type Explanation struct {
	Launches []Launch
	Edges    []Edge
	// Notes says what the optimiser did beyond single launches.
	Notes []string
	// ScratchBytes is the memory that temporaries and reductions take.
	ScratchBytes int64
}

// Launch is one node of a plan.
type Launch struct {
	// Kind is "kernel", "capture", "repeat", "while" or "if" for work on the
	// device, and otherwise the kind of step that the graph is cut at.
	Kind string
	// Steps names the user's steps that it runs, in order.
	Steps []string
	// Parent is the index of the loop or branch that it is in, or -1.
	Parent int
	// Lane numbers the chains of launches that run side by side.
	Lane int
	// Note says why it is apart from the launch before it, or how it runs.
	Note string
}

// Edge says that one launch waits for another.
type Edge struct {
	// From and To are indices of Launches.
	From, To int
	// Reason is "read after write", "write after read", "write after write", or
	// "lane" for an edge that only bounds the number of lanes.
	Reason string
	// Range is the memory that causes the edge.
	Range Range
	// Early marks an edge whose second kernel starts while the first ends.
	Early bool
}
