package plan

import (
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/codegen"
	"github.com/kernflow/kernflow/internal/ir"
)

// Patching this many nodes costs about as much as launching one more.
const minHoistedUsers = 6

// hoist moves each variable that many generated kernels take into a cell, which
// one kernel sets at the start. A new value then patches one node.
func (p *planner) hoist(groups []*group) []*group {
	if !p.has(ir.PassHoist) || !p.Conditionals {
		return groups
	}
	var keys []valueKey
	users := map[valueKey]int{}
	last := map[valueKey]*group{}
	eachStep(groups, func(s *step) {
		p.scalars(s, func(key valueKey) {
			if key.slot == 0 || key.as == ir.Float16 || key.as.Class == ir.BFloat || last[key] == s.group {
				return
			}
			last[key] = s.group
			if users[key]++; users[key] == minHoistedUsers {
				keys = append(keys, key)
			}
		})
	})
	if len(keys) == 0 {
		return groups
	}
	cells := map[valueKey]*ir.Value{}
	var setters []*step
	for _, key := range keys {
		cells[key] = p.scratch.cell(key.as)
		setters = append(setters, p.steer(&ir.Op{Kind: ir.RepeatOp}, codegen.Fill(key.as), cells[key], &ir.Value{Slot: key.slot}))
	}
	eachStep(groups, func(s *step) {
		for i, v := range s.args {
			if s.kind != codegen.ElementStep && s.kind != codegen.CellStep || p.bindings.Value(v).Kind == ir.MemoryValue {
				continue
			}
			if cell := cells[p.scalarKey(s, i)]; cell != nil {
				s.args[i] = cell
				s.touches = append(s.touches, p.touch(cell, ir.Read, byCell, s.kernel.Params[i].CType))
			}
		}
	})
	p.note(fmt.Sprintf("%d variables that many kernels take are patched in one place", len(keys)))
	return slices.Concat(p.fuse(setters), groups)
}

func eachStep(groups []*group, visit func(*step)) {
	for _, g := range groups {
		for _, s := range g.steps {
			visit(s)
		}
		eachStep(g.body, visit)
	}
}
