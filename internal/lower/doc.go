// Package lower turns what a user writes into requests for the scheduler. An op takes
// three forms here:
//
//	Expr    the op as it was written, with its variables, groups and nested graphs
//	Step    the op in its place: expand.go flattens groups and calls Dynamic functions
//	op.Op   plain data: builder.go gives operands their values, and lists the memory used
//
// A graph is cut wherever a step needs the host (cut.go). Each run of steps between two
// cuts is a segment: one op.Graph, in which all that can change is a slot, so a launch
// only fills in the slots (slots.go). Any other step is built anew for each launch, by
// the same builder, and is a request of its own (request.go).
package lower
