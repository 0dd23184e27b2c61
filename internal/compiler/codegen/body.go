package codegen

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/kernflow/kernflow/internal/op"
)

// text is generated code.
type text struct{ strings.Builder }

func (t *text) line(format string, args ...any) {
	fmt.Fprintf(t, format, args...)
	t.WriteByte('\n')
}

// place makes diagnostics call the next line line 1 of file.
func (t *text) place(file string) {
	file = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, file)
	t.line(`#line 1 "%s"`, quoter.Replace(file))
}

// The last pair breaks up trigraphs.
var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "??", `?\?`)

// scoped writes code with macros defined. It then puts them back as they were,
// along with those that the code defines itself. NVRTC has no push_macro, but
// there the macros that matter all come from the unit's header.
func (u *unit) scoped(out *text, macros [][2]string, own []define, code func()) {
	var names set[string]
	for _, m := range macros {
		names.add(m[0])
	}
	for _, d := range own {
		names.add(d.name)
	}
	for _, name := range names {
		if u.Language != op.CUDA {
			out.line(`#pragma push_macro("%s")`, name)
		}
	}
	for _, m := range macros {
		out.line("#undef %[1]s\n#define %[1]s %[2]s", m[0], m[1])
	}
	code()
	for _, name := range names {
		out.line("#undef %s", name)
		if u.Language != op.CUDA {
			out.line(`#pragma pop_macro("%s")`, name)
		}
		out.WriteString(u.headerMacros[name])
	}
}

// macroLines maps the name of each macro in header to the line that defines it.
func macroLines(header string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(header) {
		if rest, ok := strings.CutPrefix(line, "#define "); ok {
			_, size := tokenSize(rest)
			found[rest[:size]] = line
		}
	}
	return found
}

// variant is a For kernel as one inline function.
type variant struct {
	*source
	f      *op.ForKernel
	symbol string
	// names holds the variable of each parameter. References to one element share
	// a variable.
	names []string
	// checked adds bounds checks.
	checked bool
	// plain gives pointers no address space, so that on OpenCL the body can keep
	// them in variables and pass them to functions.
	plain bool
}

// variableNames gives one name to elements that are the same and are written.
func variableNames(s *Step) []string {
	params := s.For.Params
	names := make([]string, len(params))
	for j, p := range params {
		names[j] = p.Name
	}
	for j, p := range params {
		for other, q := range params {
			if other != j && p.Kind == op.ElementParam && !p.Const && q.Kind == op.ElementParam &&
				s.Args[other].Index == s.Args[j].Index && names[other] == q.Name {
				names[j] = fmt.Sprintf("kf_same%d", j)
				names[other] = names[j]
			}
		}
	}
	return names
}

// isOutput reports whether the function takes the address of p's value.
func isOutput(p *op.Param) bool { return p.Kind.Reduces() || p.Kind == op.ElementParam && !p.Const }

// pointerType spells a pointer parameter in the address space given.
func pointerType(p *op.Param, space string) string {
	ctype := p.CType
	if ctype == "half" {
		ctype = "kf_half"
	}
	if p.Const {
		space += "const "
	}
	return space + ctype + "*"
}

func (v *variant) parameters() string {
	list := []string{"const int64_t i, const int64_t n"}
	if v.f.UsesAxes {
		list = append(list, "const int ix, const int iy, const int iz, const int nx, const int ny, const int nz")
	}
	if v.checked {
		list = append(list, "KF_GLOBAL int64_t* kf_report")
	}
	for j := range v.f.Params {
		switch p := &v.f.Params[j]; {
		case p.Kind == op.PointerParam && v.checked:
			list = append(list, fmt.Sprintf("%[1]s kf_arg%[2]d, int64_t kf_length%[2]d", pointerType(p, "KF_GLOBAL "), j))
		case p.Kind == op.PointerParam:
			list = append(list, fmt.Sprintf("%s kf_arg%d", pointerType(p, "KF_GLOBAL "), j))
		case isOutput(p):
			list = append(list, fmt.Sprintf("%s* kf_arg%d", storageOf(p), j))
		default:
			list = append(list, fmt.Sprintf("%s kf_arg%d", storageOf(p), j))
		}
	}
	return strings.Join(list, ", ")
}

// variable declares the body's copy of parameter j.
func (v *variant) variable(j int) string {
	p := &v.f.Params[j]
	ctype, value := p.CType, fmt.Sprintf("kf_arg%d", j)
	switch {
	case p.Kind == op.PointerParam && v.plain && ctype != "half":
		ctype = pointerType(p, "")
		return fmt.Sprintf("%[1]s %[2]s = KF_CAST(%[1]s, %[3]s);", ctype, p.Name, value)
	case p.Kind == op.PointerParam:
		return fmt.Sprintf("%s %s = %s;", pointerType(p, "KF_GLOBAL "), p.Name, value)
	case p.Kind.Reduces():
		value = reducer(p) + "_identity()"
	case isOutput(p):
		value = "*" + value
	}
	if ctype == "half" {
		ctype, value = "float", "kf_from_half("+value+")"
	}
	if p.Const && v.names[j] == p.Name {
		ctype = "const " + ctype
	}
	return fmt.Sprintf("%s %s = %s;", ctype, v.names[j], value)
}

func (v *variant) write(out *text, u *unit) {
	var before, after []string
	for j := range v.f.Params {
		p := &v.f.Params[j]
		if slices.Index(v.names, v.names[j]) == j {
			before = append(before, v.variable(j))
		}
		if isOutput(p) && p.CType == "half" {
			after = append(after, fmt.Sprintf("*kf_arg%d = kf_to_half(%s);", j, v.names[j]))
		} else if isOutput(p) {
			after = append(after, fmt.Sprintf("*kf_arg%d = %s;", j, v.names[j]))
		}
	}
	macros := [][2]string{{"return", "goto kf_end"}}
	for _, d := range v.defines {
		macros = append(macros, [2]string{d.name, v.rewrite(d.value, false)})
	}
	changed, original := v.preludeMacros()
	out.WriteString(changed)
	defer out.WriteString(original)
	out.place(v.f.Name)
	out.line("KF_FUNCTION void %s(%s) { %s {", v.symbol, v.parameters(), strings.Join(before, " "))
	u.scoped(out, macros, v.body.macros(), func() {
		out.place(v.f.Name)
		out.WriteString(v.rewrite(v.body, u.Language == op.C && v.f.UsesAxes))
		// The brace shares the last line, so that a missing semicolon is found there.
		if last := len(v.body) - 1; last >= 0 && v.body[last].directive != 0 {
			out.WriteString(" \n\n")
		}
		out.line(" }")
	})
	out.line("kf_end:; %s }", strings.Join(after, " "))
}

// preludeMacros returns the directives that give the preludes' macros the changes
// that the body gets, and those that put them back.
func (v *variant) preludeMacros() (changed, original string) {
	const format = "#ifdef %[1]s\n#undef %[1]s\n#define %[1]s%[2]s\n#endif\n"
	for _, prelude := range v.preludes {
		for _, d := range prelude.macros() {
			d.value = d.value.oneLine()
			d.hideArguments()
			if now := v.rewrite(d.value, false); now != d.value.String() && len(v.macros[d.name]) == 1 {
				changed += fmt.Sprintf(format, d.name, now)
				original += fmt.Sprintf(format, d.name, d.value)
			}
		}
	}
	return changed, original
}

// writePreludes writes the preludes so that they mean the same in each dialect.
func (s *source) writePreludes(out *text, u *unit) {
	var macros [][2]string
	for _, d := range s.defines {
		macros = append(macros, [2]string{d.name, d.value.String()})
	}
	u.scoped(out, macros, nil, func() {
		for _, prelude := range s.preludes {
			prelude = slices.Clone(prelude)
			for _, d := range prelude.declarations() {
				s.adapt(out, d, u.Language)
			}
			out.place(preludeFile)
			out.line("%s \n", prelude)
		}
	})
}

// adapt writes what must precede one declaration, which it may change.
func (s *source) adapt(out *text, d tokens, language op.Language) {
	find := func(text string) int { return slices.IndexFunc(d, func(t token) bool { return t.text == text }) }
	switch name := d.functionName(); {
	// The user's dot, min or step must not collide with a dialect's own.
	case name != "" && s.macros[name] == nil:
		out.line("#undef %[1]s\n#define %[1]s kf_user_%[1]s", name)
	case language == op.CUDA:
	case (d.at(0) == "struct" || d.at(0) == "union") && d.isName(1) && d.at(2) == "{":
		out.line("typedef %[1]s %[2]s %[2]s;", d.at(0), d.at(1))
	case d.at(0) == "typedef" && d.at(1) == "struct" && d.isName(2) && d.at(3) == "{":
		out.line("typedef struct %[1]s %[1]s;", d.at(2))
	case language == op.OpenCL && find("const") >= 0 && find("const") < find("="):
		d[find("const")].text = "__constant"
	}
}
