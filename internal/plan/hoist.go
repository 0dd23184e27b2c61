package plan

import (
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

// Patching this many nodes costs about as much as launching one more.
const minHoistedUsers = 6

// hoist moves each variable that many generated kernels take into a cell, which
// one kernel sets at the start. A new value then patches one node.
func (p *planner) hoist(groups []*group) []*group {
	if !p.has(op.PassHoist) || !p.Conditionals {
		return groups
	}
	var keys []valueKey
	users := map[valueKey]int{}
	last := map[valueKey]*group{}
	eachStep(groups, func(s *fragment) {
		p.scalars(s, func(key valueKey) {
			if key.slot == 0 || key.as == op.Float16 || key.as.Class == op.BFloat || last[key] == s.group {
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
	cells := map[valueKey]*op.Value{}
	var setters []*fragment
	for _, key := range keys {
		cells[key] = p.scratch.cell(key.as)
		setters = append(setters, p.steer(&op.Op{Kind: op.RepeatOp}, codegen.Fill(key.as), cells[key], &op.Value{Slot: key.slot}))
	}
	eachStep(groups, func(s *fragment) {
		for i, v := range s.args {
			if s.kind != codegen.ElementStep && s.kind != codegen.CellStep || p.bindings.Value(v).Kind == op.MemoryValue {
				continue
			}
			if cell := cells[p.scalarKey(s, i)]; cell != nil {
				s.args[i] = cell
				s.touches = append(s.touches, p.touch(cell, op.Read, byCell, s.kernel.Params[i].CType))
			}
		}
	})
	p.note(fmt.Sprintf("%d variables that many kernels take are patched in one place", len(keys)))
	return slices.Concat(p.fuse(setters), groups)
}

func eachStep(groups []*group, visit func(*fragment)) {
	for _, g := range groups {
		for _, s := range g.steps {
			visit(s)
		}
		eachStep(g.body, visit)
	}
}
