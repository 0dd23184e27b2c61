package lower

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// footprint turns a sequence of uses into few ranges that stand for them all: what is
// read before it is overwritten, and then what is written.
func footprint(uses []schedule.Use) []schedule.Use {
	type memory struct {
		overwritten   hazard.Tracker[bool]
		reads, writes []schedule.Use
	}
	var order []*memory
	all := map[*schedule.Allocation]*memory{}
	for _, u := range uses {
		m := all[u.Memory]
		if m == nil {
			m = new(memory)
			all[u.Memory] = m
			order = append(order, m)
		}
		read := func(lo, hi int64) {
			m.reads = append(m.reads, schedule.Use{Memory: u.Memory, Lo: lo, Hi: hi, Access: op.Read})
		}
		switch {
		case u.Lo == u.Hi:
			read(u.Lo, u.Hi)
		case u.Access == op.Write:
			m.overwritten.Record(u.Lo, u.Hi, true, true)
		default:
			m.overwritten.Unwritten(u.Lo, u.Hi, read)
		}
		if u.Access.Writes() {
			u.Access = op.Write
			m.writes = append(m.writes, u)
		}
	}
	var joined []schedule.Use
	for _, m := range order {
		joined = appendJoined(appendJoined(joined, m.reads), m.writes)
	}
	return joined
}

// appendJoined appends ranges of one memory, joined where they meet.
func appendJoined(joined, uses []schedule.Use) []schedule.Use {
	slices.SortFunc(uses, func(a, b schedule.Use) int { return cmp.Compare(a.Lo, b.Lo) })
	for i, u := range uses {
		last := len(joined) - 1
		if i > 0 && u.Lo <= joined[last].Hi && u.Go == joined[last].Go {
			joined[last].Hi = max(joined[last].Hi, u.Hi)
		} else {
			joined = append(joined, u)
		}
	}
	return joined
}
