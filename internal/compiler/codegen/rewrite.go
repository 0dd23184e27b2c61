package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// rewriter writes a user's tokens, line for line, with the changes that a
// variant needs.
type rewriter struct {
	*variant
	out strings.Builder
	// wideAxes asks for subscripts in 64 bits where that cannot change them.
	// Under -fwrapv a compiler cannot vectorise a subscript that may wrap in 32.
	wideAxes bool
}

func (v *variant) rewrite(ts tokens, wideAxes bool) string {
	ts = slices.Clone(ts)
	ts.hideLocals(func(name string) bool { return v.paramNamed(name) != None })
	r := rewriter{variant: v, wideAxes: wideAxes}
	r.write(ts)
	return r.out.String()
}

func (r *rewriter) write(ts tokens) {
	for j := 0; j < len(ts); j++ {
		r.out.WriteString(ts[j].space)
		switch p := r.param(ts, j); {
		case p == None:
			r.out.WriteString(ts[j].text)
		case r.f.Params[p].Kind == op.PointerParam:
			j = r.pointer(ts, j, p)
		default:
			r.out.WriteString(r.names[p])
		}
	}
}

// param returns the parameter that token j names, or None.
func (v *variant) param(ts tokens, j int) int {
	if !ts.isName(j) {
		return None
	}
	return v.paramNamed(ts[j].text)
}

func (v *variant) paramNamed(name string) int {
	return slices.IndexFunc(v.f.Params, func(p op.Param) bool { return p.Name == name })
}

// pointer writes the use of parameter p at j, and returns its last token.
func (r *rewriter) pointer(ts tokens, j, p int) int {
	name := ts[j].text
	if ts.at(j+1) == "[" && ts.closer(j+1) < len(ts) {
		if r.f.Params[p].CType == "half" {
			return r.halfElement(ts, j, p)
		}
		return r.element(ts, j, p)
	}
	if !r.checked || !ts.inAtomic(j) || !slices.Contains([]string{"+", "-", ","}, ts.at(j+1)) {
		r.out.WriteString(name)
		return j
	}
	end := ts.expressionEnd(j)
	fmt.Fprintf(&r.out, "%[1]s + KF_CHECK(%[1]s, %[2]d, ((int64_t)0", name, p)
	r.write(ts[j+1 : end])
	r.out.WriteString("))")
	return end - 1
}

func (r *rewriter) element(ts tokens, j, p int) int {
	end := ts.closer(j + 1)
	index := ts[j+2 : end]
	r.out.WriteString(ts[j].text + ts[j+1].space + "[")
	switch {
	// An address may lie past the end for as long as nothing follows it.
	case r.checked && (ts.inAtomic(j) || !ts.hasAddressOf(j) || ts.at(j-2) == ")"):
		fmt.Fprintf(&r.out, "KF_CHECK(%s, %d, (", ts[j].text, p)
		r.write(index)
		r.out.WriteString("))")
	case r.wideAxes && !slices.ContainsFunc(index, mayWrap):
		for _, t := range index {
			r.out.WriteString(t.space)
			if axisNames[t.text] {
				r.out.WriteString("(int64_t)")
			}
			r.out.WriteString(t.text)
		}
	default:
		r.write(index)
	}
	r.out.WriteString(ts[end].space + "]")
	return end
}

// mayWrap is false for the tokens of a polynomial in the indices and sizes.
func mayWrap(t token) bool {
	return !axisNames[t.text] && t.text != "i" && t.text != "n" && strings.Trim(t.text, "0123456789") != "" &&
		(len(t.text) > 1 || !strings.Contains("+-*()", t.text))
}

var halfStores = map[string]string{"=": "set", "+=": "add", "-=": "subtract", "*=": "multiply", "/=": "divide"}

func (r *rewriter) halfElement(ts tokens, j, p int) int {
	operator := ts.closer(j+1) + 1
	store, stores := halfStores[ts.at(operator)]
	if !stores {
		r.out.WriteString("kf_from_half(")
		end := r.element(ts, j, p)
		r.out.WriteString(".bits)")
		return end
	}
	r.out.WriteString("kf_half_" + store + "(&")
	r.element(ts, j, p)
	r.out.WriteString(ts[operator].space + ",")
	end := ts.expressionEnd(operator + 1)
	r.write(ts[operator+1 : end])
	r.out.WriteString(")")
	return end - 1
}
