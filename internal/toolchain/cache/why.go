package cache

import (
	"maps"
	"slices"
)

// Change is an input in which two entries differ. Old or New is empty for an
// entry that lacks the input.
type Change struct {
	Input string `json:"input"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// Changes lists, by name, the inputs that differ between two entries.
func Changes(old, changed Origin) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Inputs)), maps.Keys(changed.Inputs))
	slices.Sort(names)
	var changes []Change
	for _, name := range slices.Compact(names) {
		if old.Inputs[name] != changed.Inputs[name] {
			changes = append(changes, Change{name, old.Inputs[name], changed.Inputs[name]})
		}
	}
	return changes
}

// Nearest returns the entry that came closest to sparing e's compilation: of the
// earlier entries of its name, the latest that differs in the fewest inputs.
func Nearest(entries []Entry, e Entry) (nearest Entry, found bool) {
	fewest := 0
	for _, other := range entries {
		if other.Damaged || other.Name != e.Name || !other.Made.Before(e.Made) {
			continue
		}
		n := len(Changes(other.Origin, e.Origin))
		closer := n < fewest || n == fewest && other.Made.After(nearest.Made)
		if !found || closer {
			nearest, fewest, found = other, n, true
		}
	}
	return nearest, found
}
