package lower

import (
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// newCapture returns the capture of n, whose op has these operands as its Uses.
func newCapture(n *Expr, operands []Operand) *op.Capture {
	name, capture := n.Name, n.Capture
	return &op.Capture{Name: name, Call: func(stream uintptr, capturing bool, pointers []uintptr) error {
		return schedule.Protect(name, func() error {
			return capture(stream, capturing, func(o Operand) (uintptr, error) {
				if i := slices.Index(operands, o); i >= 0 {
					return pointers[i], nil
				}
				for i, use := range operands {
					if view, whole, ok := viewOf(o, use); ok {
						return pointers[i] + uintptr(view.Off-whole.Off), nil
					}
				}
				return 0, fmt.Errorf("kernflow: %s asks for memory that is not among its uses", name)
			})
		})
	}}
}

// viewOf reports whether both operands are buffers, and the first lies in the second.
func viewOf(inner, outer Operand) (view, whole op.Range, ok bool) {
	a, isView := inner.(*Buffer)
	b, isWhole := outer.(*Buffer)
	if !isView || !isWhole || a.Memory != b.Memory {
		return view, whole, false
	}
	view, whole = a.Value.Range, b.Value.Range
	return view, whole, whole.Off <= view.Off && view.End() <= whole.End()
}
