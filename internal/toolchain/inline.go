package toolchain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// Inline returns p as one text: its defines, its preludes, and its source with
// each of its own headers in place. Conditions are left to the compiler, and
// #line keeps the user's files and lines. Includes of other files remain,
// except in OpenCL, which has no headers of its own: there they are errors.
func Inline(p *op.Program) (string, error) {
	t, main := treeOf(p)
	in := inliner{tree: t, language: p.Language, guards: map[*file]guard{}, included: map[*file]bool{}}
	for _, s := range p.Settings {
		if s.Kind == op.DefineSetting {
			in.out.WriteString(fileMark("define " + s.Name))
			fmt.Fprintf(&in.out, "#define %s %s\n", s.Name, t.defines[s.Name])
		}
	}
	for _, f := range append(t.preludes, main) {
		if err := in.include(f); err != nil {
			return "", fmt.Errorf("kernflow: %s: %w", p.Name, err)
		}
	}
	return in.out.String(), nil
}

// guard says how a file keeps from being read twice.
type guard struct {
	// macro stands in for #pragma once, if the file has that.
	macro string
	// own says that the file has an include guard, and sure that its guard or
	// pragma gives way to nothing but an earlier reading of the same file.
	own, sure bool
}

type inliner struct {
	*tree
	language op.Language
	out      strings.Builder
	guards   map[*file]guard
	open     []*file
	// included holds the guarded files that the compiler has surely read when it
	// comes to the end of out, and order the same as a stack. Leaving them out
	// keeps the text from doubling with each diamond of includes.
	included map[*file]bool
	order    []*file
}

func (in *inliner) guardOf(f *file) guard {
	g, ok := in.guards[f]
	if !ok {
		if slices.ContainsFunc(f.directives, directive.isOnce) {
			g.macro = "__kf_once_" + strconv.Itoa(len(in.guards))
		}
		macro := f.guard()
		_, defined := in.defines[macro]
		g.own = macro != ""
		g.sure = g.macro != ""
		if g.own {
			g.sure = !defined && len(in.macros[macro]) == 1
		}
		in.guards[f] = g
	}
	return g
}

func (in *inliner) include(f *file) error {
	g := in.guardOf(f)
	isOpen := slices.Contains(in.open, f)
	guarded := g.own || g.macro != ""
	switch {
	case in.included[f] || isOpen && guarded:
		return nil
	case isOpen && slices.Contains(in.open[slices.Index(in.open, f)+1:], f):
		// The second reading may be cut short by a guard that is not recognised.
		fmt.Fprintf(&in.out, "#error %q includes itself; give it #pragma once\n", f.name)
		return nil
	case len(in.open) > MaxIncludeDepth:
		return errTooDeep
	case in.out.Len()+len(f.text) > MaxSourceBytes:
		return errTooLarge
	}
	if g.sure {
		in.included[f] = true
		in.order = append(in.order, f)
	}
	if g.macro != "" {
		fmt.Fprintf(&in.out, "#ifndef %s\n#define %[1]s\n", g.macro)
	}
	known := len(in.order)
	in.open = append(in.open, f)
	err := in.copy(f, g)
	in.open = in.open[:len(in.open)-1]
	if !g.sure && g.own {
		in.forget(known)
	}
	if g.macro != "" {
		in.out.WriteString("#endif\n")
	}
	return err
}

// copy writes the text of f, with its directives rewritten.
func (in *inliner) copy(f *file, g guard) error {
	name, line, at := f.name, 1, 0
	in.out.WriteString(fileMark(name))
	var branches []int // len(in.order) at each open #if
	shifted := false
	for i, d := range f.directives {
		in.out.WriteString(f.text[at:d.start])
		line += strings.Count(f.text[at:d.end], "\n")
		at = d.end
		start := in.out.Len()
		if err := in.rewrite(f, d); err != nil {
			return err
		}
		changed := in.out.String()[start:] != f.text[d.start:d.end]
		shifted = shifted || changed
		ends := d.branches() || d.name == "endif"
		switch {
		case g.own && (i == 0 || i == len(f.directives)-1): // The guard is no real condition.
		case d.opens():
			branches = append(branches, len(in.order))
		case ends && len(branches) > 0:
			in.forget(branches[len(branches)-1])
			if d.name == "endif" {
				branches = branches[:len(branches)-1]
			}
		case d.name == "line":
			name, line = placeAfter(d, name, line)
		}
		// A #line in a branch that is not taken has no effect, so it is said again
		// after each.
		if changed || shifted && ends {
			fmt.Fprintf(&in.out, "\n#line %d %s", line+1, quote(name))
		}
	}
	// The second newline outlasts a backslash at the end of the file.
	in.out.WriteString(f.text[at:] + "\n\n")
	return nil
}

// rewrite writes what stands for d.
func (in *inliner) rewrite(f *file, d directive) error {
	text := f.text[d.start:d.end]
	switch {
	case d.isOnce():
		text = ""
	case d.name == "include":
		if target := in.find(f, in.header(d.arg)); target != nil {
			return in.include(target)
		}
		if in.language == op.OpenCL {
			text = "#error cannot find the header " + d.arg + " among the files of the program"
		}
	case strings.Contains(text, "__has_include"):
		text = hasInclude.ReplaceAllStringFunc(text, func(question string) string {
			switch {
			case in.find(f, hasInclude.FindStringSubmatch(question)[1]) != nil:
				return "1"
			case in.language == op.OpenCL:
				return "0"
			}
			return question
		})
	}
	in.out.WriteString(text)
	return nil
}

// forget takes all but the first keep files out of included, once the branch that read them ends.
func (in *inliner) forget(keep int) {
	for _, f := range in.order[keep:] {
		delete(in.included, f)
	}
	in.order = in.order[:keep]
}

// fileMark tells the compiler that the named file starts at the next line.
func fileMark(name string) string { return "#line 1 " + quote(name) + "\n" }

// placeAfter returns the place that the user's own #line gives itself.
func placeAfter(d directive, name string, line int) (string, int) {
	digits, quoted, _ := strings.Cut(d.arg, " ")
	if n, err := strconv.Atoi(digits); err == nil {
		line = n - 1
	}
	if given, err := strconv.Unquote(strings.TrimSpace(quoted)); err == nil {
		name = given
	}
	return name, line
}

var stringEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

// quote returns s as a C string literal.
func quote(s string) string { return `"` + stringEscapes.Replace(s) + `"` }
