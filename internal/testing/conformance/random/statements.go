package random

import "slices"

const maxDepth = 2

// statements returns at least n statements. A statement that turns out invalid is drawn again.
func (g *generator) statements(n, depth int) []*statement {
	var statements []*statement
	for len(statements) < n {
		if g.percent(30) {
			g.class = pick(g.dice, major, major, major, major, cell, cell, minor, varying)
		}
		k := pick(g.dice, g.kinds...)
		switch {
		case k < group:
			statements = appendValid(statements, g.leaf(k))
		case depth < maxDepth:
			statements = append(statements, g.compound(k, depth+1)...)
		}
	}
	return statements
}

func appendValid(statements []*statement, s *statement) []*statement {
	if s == nil {
		return statements
	}
	return append(statements, s)
}

// memory returns a ref of that type and class, by preference one that was just
// written, or nil if there is none.
func (g *generator) memory(e element, c class, host bool) *ref {
	unfit := func(r *ref) bool { return r.element() != e || r.class() != c || r.region().host != host }
	fit := slices.DeleteFunc(slices.Clone(g.recent[max(0, len(g.recent)-3):]), unfit)
	if len(fit) == 0 || g.percent(45) {
		fit = slices.DeleteFunc(slices.Clone(g.refs), unfit)
	}
	if len(fit) == 0 {
		return nil
	}
	return pick(g.dice, fit...)
}

func (g *generator) leaf(k kind) *statement {
	c := g.class
	if g.percent(10) {
		c = whole
	}
	e := pick(g.dice, words, words, words, words, singles, halves, conditions)
	var refs []*ref
	switch k {
	case runKernel:
		return g.call(pick(g.dice, g.kernels...), g.class, nil)
	case copyMemory:
		refs = []*ref{g.memory(e, c, false), g.memory(e, c, false)}
	case fill:
		refs = []*ref{g.memory(e, c, false)}
	case upload, download, hostCall:
		if c == varying && !g.inDynamic {
			return nil
		}
		refs = []*ref{g.memory(words, c, k != upload), g.memory(words, c, k != download)}
	default:
		if g.percent(60) {
			refs = []*ref{g.memory(words, c, false)}
		}
	}
	if slices.Contains(refs, nil) {
		return nil
	}
	s := &statement{kind: k}
	for _, r := range refs {
		s.operands = append(s.operands, operand{ref: r, number: g.Uint32()})
	}
	g.recent = append(g.recent, refs[:min(1, len(refs))]...)
	return s
}

// call returns a valid statement that runs k over class c, or nil. If last is not nil,
// it is the last argument.
func (g *generator) call(k *kernel, c class, last *ref) *statement {
	needsLength := k == mirror || k == locate
	if needsLength && c == varying && !g.inDynamic {
		return nil
	}
	for range 10 {
		s := &statement{kind: runKernel, kernel: k}
		if k == locate {
			s.turn = 1 + g.IntN(3)
		}
		for _, p := range k.params {
			o, found := g.operand(s, p, c)
			if !found {
				return nil
			}
			s.operands = append(s.operands, o)
		}
		if last != nil {
			s.operands[len(s.operands)-1].ref = last
		}
		if s.valid() {
			for i, p := range k.params {
				if p.written {
					g.recent = append(g.recent, s.operands[i].ref)
				}
			}
			return s
		}
	}
	return nil
}

func (g *generator) operand(s *statement, p param, c class) (o operand, found bool) {
	switch p.role {
	case length:
		return operand{lengthOf: s.operands[len(s.operands)-1].ref}, true
	case scalar:
		if s.kernel.portable == nil || g.percent(40) {
			return g.number(p.element), true
		}
		c = cell
	case result:
		c = cell
	case table:
		c = whole
	case elementwise, pointer:
	}
	o.ref = g.memory(p.element, c, false)
	return o, o.ref != nil
}

func (g *generator) number(e element) operand {
	if g.percent(40) {
		return operand{number: g.Uint32()}
	}
	fit := slices.DeleteFunc(slices.Clone(g.variables), func(v *variable) bool { return v.element != e })
	return operand{variable: pick(g.dice, fit...)}
}

// valid reports whether no written argument overlaps another under any binding,
// unless both are elements of the same range.
func (s *statement) valid() bool {
	params := s.kernel.params
	for i, a := range s.operands {
		for j, b := range s.operands {
			if i == j || !params[i].written || b.ref == nil {
				continue
			}
			for binding := range bindings {
				v, w := a.ref.views[binding], b.ref.views[binding]
				sameElements := v == w && params[i].role == elementwise && params[j].role == elementwise
				if v.mayOverlap(w) && !sameElements {
					return false
				}
			}
		}
	}
	return true
}

// compound returns a statement with a body, after any statements that set its condition.
func (g *generator) compound(k kind, depth int) []*statement {
	s := &statement{kind: k, rounds: pick(g.dice, 0, 1, 2, 3, 3, 5, 9, 18) / depth}
	var before []*statement
	if k == while || k == branch {
		s.operands = []operand{{ref: g.memory(conditions, cell, false)}}
		if g.percent(50) {
			before = []*statement{{kind: fill, operands: []operand{{ref: s.operands[0].ref, number: g.Uint32()}}}}
		} else {
			before = appendValid(nil, g.condition(s))
		}
	}
	if k == dynamic && !g.inDynamic {
		g.inDynamic = true
		defer func() { g.inDynamic = false }()
	}
	if k == while && g.percent(50) {
		s.body = g.solverRound()
	}
	s.body = append(s.body, g.statements(1+g.IntN(3), depth)...)
	if k == while && g.percent(90) {
		s.body = append(appendValid(s.body, g.condition(s)), g.statements(g.IntN(2), maxDepth)...)
	}
	if k == branch || k == dynamic {
		s.otherwise = g.statements(g.IntN(2), depth)
	}
	return append(before, s)
}

// condition returns a statement that writes the condition of s.
func (g *generator) condition(s *statement) *statement {
	k, c := pick(g.dice, conditionKernels...), cell
	if k.params[len(k.params)-1].role == result {
		c = major
	}
	return g.call(k, c, s.operands[0].ref)
}

// solverRound returns what iterative solvers do: a reduction, arithmetic on its
// result, and an update that takes that as a scalar.
func (g *generator) solverRound() []*statement {
	statements := appendValid(nil, g.call(pick(g.dice, stencil, total), major, nil))
	statements = appendValid(statements, g.call(mix, cell, nil))
	return appendValid(statements, g.call(mix, major, nil))
}
