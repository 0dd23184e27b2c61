package op

// Explanation is a plan in the terms that its user wrote it in. The root package's Plan
// has the same fields, and documents them.
type Explanation struct {
	Launches     []Launch
	Edges        []Edge
	Notes        []string
	ScratchBytes int64
}

// Launch is the twin of kernflow.Launch.
type Launch struct {
	Kind         string
	Steps        []string
	Parent, Lane int
	Note         string
}

// Edge says that one launch waits for another.
type Edge struct {
	From, To int
	Reason   string
	// Range is the memory that causes the edge. An executor leaves Memory, its name, empty.
	Range  Range
	Memory string
	Early  bool
}
