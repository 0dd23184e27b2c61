package lower

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// A binding is a segment's values for one launch, and for all like it.
type binding struct {
	// contents is indexed as the segment's varying is. It is nil for a temporary
	// that only this segment uses.
	contents []*Content
	buffers  []*Buffer
	bindings op.Slots
	uses     []schedule.Use
	err      error

	// Room for one slot, the usual case, saves three allocations at each change.
	content [1]*Content
	buffer  [1]*Buffer
	value   [1]op.Value
}

func (c *call) segmentJob(seg *segment, outer []Binding) schedule.Request {
	b := c.bind(seg, outer)
	return schedule.Request{
		Name: seg.graph.Name, Work: op.Work{Graph: seg.graph, Slots: &b.bindings},
		Err: cmp.Or(seg.err, b.err), Uses: b.uses, After: seg.after,
	}
}

func (c *call) content(o Operand, outer []Binding) *Content {
	if v, ok := o.(*Var); ok {
		return c.get(v, outer)
	}
	return c.shared[o.(*Temp)]
}

func (c *call) bind(seg *segment, outer []Binding) *binding {
	last, same := seg.last.Load(), 0
	for last != nil && same < len(seg.varying) && c.content(seg.slots[seg.varying[same]].operand, outer) == last.contents[same] {
		same++
	}
	if last != nil && same == len(seg.varying) {
		return last
	}
	b, n := new(binding), len(seg.slots)
	b.contents, b.buffers = slices.Grow(b.content[:0], len(seg.varying)), slices.Grow(b.buffer[:0], n)[:n]
	b.bindings = op.Slots{Values: slices.Grow(b.value[:0], n)[:n], Domains: seg.shapes}
	var temps map[*Temp]op.BufferID
	for i, s := range seg.slots {
		value, content, err := s.value, (*Content)(nil), error(nil)
		if s.varies() {
			content = c.content(s.operand, outer)
			b.contents = append(b.contents, content)
		}
		switch o := s.operand.(type) {
		case *Buffer:
			b.buffers[i] = o
		case *Var:
			value, b.buffers[i], err = o.resolve(content)
		case *Temp:
			if content != nil {
				value, b.buffers[i], err = o.resolve(content)
				break
			}
			if temps == nil {
				temps = map[*Temp]op.BufferID{}
			}
			if temps[o] == 0 {
				temps[o] = op.TempBuffer(len(temps))
			}
			value, err = op.Value{Kind: op.MemoryValue, Type: o.Type, Range: op.Range{Buffer: temps[o], Len: o.Bytes}}, o.Err
		}
		if c.device.foreign(b.buffers[i]) {
			err = errForeign(seg.graph.Name, b.buffers[i])
		}
		b.bindings.Values[i], b.err = value, cmp.Or(b.err, err)
	}
	if last != nil && slices.Equal(last.buffers, b.buffers) {
		b.uses = last.uses
	} else {
		b.uses = seg.footprint(b.buffers)
	}
	seg.last.Store(b)
	return b
}

func (seg *segment) footprint(buffers []*Buffer) []schedule.Use {
	uses := make([]schedule.Use, 0, len(seg.touches)+1)
	for _, t := range seg.touches {
		if t.slot == 0 {
			uses = append(uses, t.use)
		} else if b := buffers[t.slot-1]; b != nil {
			uses = append(uses, b.use(t.use.Access))
		}
	}
	return append(merge(uses), schedule.Use{Memory: seg.hold, Access: op.Read})
}

// merge turns a sequence of uses into few ranges that stand for them all: what is
// read before it is overwritten, and then what is written.
func merge(uses []schedule.Use) []schedule.Use {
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
			all[u.Memory], order = m, append(order, m)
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
		if u.Access&op.Write != 0 {
			m.writes = append(m.writes, schedule.Use{Memory: u.Memory, Lo: u.Lo, Hi: u.Hi, Access: op.Write, Go: u.Go})
		}
	}
	var merged []schedule.Use
	for _, m := range order {
		merged = appendJoined(appendJoined(merged, m.reads), m.writes)
	}
	return merged
}

// appendJoined appends ranges of one memory, joined where they meet.
func appendJoined(merged, uses []schedule.Use) []schedule.Use {
	slices.SortFunc(uses, func(a, b schedule.Use) int { return cmp.Compare(a.Lo, b.Lo) })
	for i, u := range uses {
		if last := len(merged) - 1; i > 0 && u.Lo <= merged[last].Hi && u.Go == merged[last].Go {
			merged[last].Hi = max(merged[last].Hi, u.Hi)
		} else {
			merged = append(merged, u)
		}
	}
	return merged
}
