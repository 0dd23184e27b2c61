package work

import (
	"cmp"
	"slices"

	"github.com/kernflow/kernflow/internal/engine"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/ir"
)

// A binding is a segment's values for one launch, and for all like it.
type binding struct {
	// contents is indexed as the segment's varying is. It is nil for a temporary
	// that only this segment uses.
	contents []*Content
	buffers  []*Buffer
	bindings ir.Bindings
	uses     []engine.Use
	err      error

	// Room for one slot, the usual case, saves three allocations at each change.
	content [1]*Content
	buffer  [1]*Buffer
	value   [1]ir.Value
}

func (c *call) segmentJob(seg *segment, outer []Binding) engine.Job {
	b := c.bind(seg, outer)
	return engine.Job{
		Name: seg.graph.Name, Work: executor.Work{Graph: seg.graph, Bindings: &b.bindings},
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
	b.bindings = ir.Bindings{Values: slices.Grow(b.value[:0], n)[:n], Shapes: seg.shapes}
	var temps map[*Temp]ir.BufferID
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
				temps = map[*Temp]ir.BufferID{}
			}
			if temps[o] == 0 {
				temps[o] = ir.TempBuffer(len(temps))
			}
			value, err = ir.Value{Kind: ir.MemoryValue, Type: o.Type, Range: ir.Range{Buffer: temps[o], Len: o.Bytes}}, o.Err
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

func (seg *segment) footprint(buffers []*Buffer) []engine.Use {
	uses := make([]engine.Use, 0, len(seg.touches)+1)
	for _, t := range seg.touches {
		if t.slot == 0 {
			uses = append(uses, t.use)
		} else if b := buffers[t.slot-1]; b != nil {
			uses = append(uses, b.use(t.use.Access))
		}
	}
	return append(merge(uses), engine.Use{Memory: seg.hold, Access: ir.Read})
}

// merge turns a sequence of uses into few ranges that stand for them all: what is
// read before it is overwritten, and then what is written.
func merge(uses []engine.Use) []engine.Use {
	type memory struct {
		overwritten   hazard.Tracker[bool]
		reads, writes []engine.Use
	}
	var order []*memory
	all := map[*engine.Allocation]*memory{}
	for _, u := range uses {
		m := all[u.Memory]
		if m == nil {
			m = new(memory)
			all[u.Memory], order = m, append(order, m)
		}
		read := func(lo, hi int64) {
			m.reads = append(m.reads, engine.Use{Memory: u.Memory, Lo: lo, Hi: hi, Access: ir.Read})
		}
		switch {
		case u.Lo == u.Hi:
			read(u.Lo, u.Hi)
		case u.Access == ir.Write:
			m.overwritten.Record(u.Lo, u.Hi, true, true)
		default:
			m.overwritten.Unwritten(u.Lo, u.Hi, read)
		}
		if u.Access&ir.Write != 0 {
			m.writes = append(m.writes, engine.Use{Memory: u.Memory, Lo: u.Lo, Hi: u.Hi, Access: ir.Write, Go: u.Go})
		}
	}
	var merged []engine.Use
	for _, m := range order {
		merged = appendJoined(appendJoined(merged, m.reads), m.writes)
	}
	return merged
}

// appendJoined appends ranges of one memory, joined where they meet.
func appendJoined(merged, uses []engine.Use) []engine.Use {
	slices.SortFunc(uses, func(a, b engine.Use) int { return cmp.Compare(a.Lo, b.Lo) })
	for i, u := range uses {
		if last := len(merged) - 1; i > 0 && u.Lo <= merged[last].Hi && u.Go == merged[last].Go {
			merged[last].Hi = max(merged[last].Hi, u.Hi)
		} else {
			merged = append(merged, u)
		}
	}
	return merged
}
