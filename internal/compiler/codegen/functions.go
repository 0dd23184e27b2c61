package codegen

import (
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// function is a function that means the same in every dialect: its arguments
// take their common type, and for a Real one integers become doubles.
type function struct {
	Name string
	Args []string
	Real bool
	cost int
	// exact marks a correctly rounded result, which a compiler may work out
	// itself without changing a bit.
	exact bool
}

var functions, functionNamed = func() ([]*function, map[string]*function) {
	var list []*function
	named := map[string]*function{}
	add := func(names string, arity int, like function) {
		for name := range strings.FieldsSeq(names) {
			f := like
			f.Name, f.Args = name, []string{"a", "b", "c"}[:arity]
			list, named[name] = append(list, &f), &f
			if f.Real {
				named[name+"f"] = &f
			}
		}
	}
	add("min max", 2, function{})
	add("abs", 1, function{})
	add("fabs floor ceil trunc rint nearbyint round", 1, function{Real: true, exact: true})
	add("fmin fmax copysign fdim", 2, function{Real: true, exact: true})
	add("fma", 3, function{Real: true, exact: true})
	add("sqrt rsqrt", 1, function{Real: true, exact: true, cost: 3})
	add("exp exp2 expm1 log log2 log10 log1p logb cbrt tanh erf", 1, function{Real: true, cost: 15})
	add("sin cos tan asin acos atan sinh cosh asinh acosh atanh erfc tgamma lgamma", 1, function{Real: true, cost: 30})
	add("pow atan2 hypot fmod remainder nextafter", 2, function{Real: true, cost: 30})
	// Each dialect has these already.
	for name := range strings.FieldsSeq("isnan isinf isfinite signbit") {
		named[name] = &function{}
	}
	return list, named
}()

// Types lists the types that the function is written for.
func (f *function) Types() []string {
	if f.Real {
		return []string{"float", "double"}
	}
	return wordTypes
}

// wordTypes are the types that C computes in.
var wordTypes = []string{"int32_t", "uint32_t", "int64_t", "uint64_t", "float", "double"}

// List joins the arguments, each put into format, with separator.
func (f *function) List(format, separator string) string {
	list := make([]string, len(f.Args))
	for j, arg := range f.Args {
		list[j] = strings.ReplaceAll(format, "@", arg)
	}
	return strings.Join(list, separator)
}

// Result spells the function's value for arguments of one type.
func (f *function) Result(language op.Language, ctype string) string {
	name := f.Name
	if !f.Real {
		if ctype != "float" && ctype != "double" {
			return map[string]string{"min": "b < a ? b : a", "max": "b > a ? b : a", "abs": "a < 0 ? -a : a"}[name]
		}
		name = "f" + name
	}
	suffix := ""
	if ctype == "float" && language != op.OpenCL {
		suffix = "f"
	}
	switch inC := language == op.C; {
	// The library's fmin and fmax would stop a loop from being vectorised.
	case inC && name == "fmin":
		return "b < a || a != a ? b : a"
	case inC && name == "fmax":
		return "b > a || a != a ? b : a"
	case inC && name == "rsqrt":
		return "1 / __builtin_sqrt" + suffix + "(a)"
	case inC && (f.exact || !f.Real):
		name = "__builtin_" + name
	case name == "nearbyint":
		name = "rint"
	}
	return fmt.Sprintf("%s%s(%s)", name, suffix, f.List("@", ", "))
}
