package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// probeFile stands, in diagnostics, for the lines that name the kernels: line 1
// names the first. probeHeader stands for include/probe.h.
const probeFile, probeHeader = "kernflow-kernels", "kernflow-probe"

func buildGenerated(lib *rtc, in compilation) (*Binary, error) {
	out, err := lib.run(in)
	if err != nil {
		return nil, err
	}
	return binaryOf(out), nil
}

// buildProbed compiles C++, and learns the signatures of its kernels.
func buildProbed(lib *rtc, in compilation, kernels []string) (*Binary, error) {
	p := prober{lib: lib, input: in, declarations: declarationsOf(in.source), tried: map[string]bool{}}
	for _, name := range kernels {
		if !isKernelName(name) {
			return nil, p.unknown(name)
		}
		p.add(name)
	}
	p.required = len(p.names)
	for _, d := range p.functions {
		if d.kernel && !d.template {
			p.add(d.name)
		}
	}
	return p.build()
}

func binaryOf(out output) *Binary {
	b := &Binary{Code: out.code, Log: out.log, Warnings: slices.DeleteFunc(ParseLog(out.log), isOurs)}
	if b.Code == nil {
		b.Code = []byte(out.ptx)
	}
	return b
}

// isKernelName reports whether name can stand as one expression on one line.
func isKernelName(name string) bool {
	return strings.TrimSpace(name) != "" && !strings.ContainsAny(name, "\x00\r\n;#\\\"") &&
		withoutComments(name) == strings.TrimSpace(name) && strings.Count(name, "(") == strings.Count(name, ")")
}

// prober has the compiler describe kernels, which takes their names. It guesses
// those from the source, and compiles again only if it guessed wrong.
type prober struct {
	lib   *rtc
	input compilation
	declarations
	// names holds first the required names, then the guesses.
	names    []string
	required int
	tried    map[string]bool
}

func (p *prober) add(name string) {
	if !p.tried[name] {
		p.tried[name] = true
		p.names = append(p.names, name)
	}
}

func (p *prober) build() (*Binary, error) {
	for {
		out, o, err := p.run(p.names)
		if failure, ok := errors.AsType[*op.CompileError](err); ok {
			err = p.dropGuesses(failure)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		before := len(p.names)
		present, _ := o.names()
		for _, name := range present {
			p.add(name)
		}
		if len(p.names) == before {
			return p.describe(out, o)
		}
	}
}

// run compiles the source with a probe for each of the names.
func (p *prober) run(names []string) (output, *object, error) {
	in := p.input
	in.kernels = names
	if len(names) > 0 {
		var b strings.Builder
		b.WriteString(in.source + fileMark(probeHeader) + embedded("probe.h") + fileMark(probeFile))
		for i, name := range names {
			fmt.Fprintf(&b, "__KF_PROBE(%d, %s)\n", i, name)
		}
		in.source = b.String()
	}
	out, err := p.lib.run(in)
	if err != nil {
		return output{}, nil, err
	}
	o, err := readObject(out)
	return out, o, err
}

// isOurs reports whether d is about text that kernflow added, or the compiler
// on its behalf.
func isOurs(d op.Diagnostic) bool {
	return d.File == "__nv_name_map" || hasAnyPrefix(d.File, probeFile, probeHeader)
}

// dropGuesses drops the guesses that may have caused a failure. If there are none,
// it returns what the user should see.
func (p *prober) dropGuesses(failure *op.CompileError) error {
	blamed := map[int]bool{}     // by a name's index
	ours, theirs := false, false // whether there are errors in kernflow's text, and in the user's
	for _, d := range failure.Diagnostics {
		if d.Severity == "error" {
			ours, theirs = ours || isOurs(d), theirs || !isOurs(d)
			blamed[d.Line-1] = blamed[d.Line-1] || d.File == probeFile
		}
	}
	switch {
	case !ours:
		return failure
	case theirs && len(p.names) > 0:
		// The log is clearer without what followed from the user's error.
		if _, _, err := p.run(nil); err != nil {
			return err
		}
		if len(p.names) == p.required {
			failure.Diagnostics = slices.DeleteFunc(failure.Diagnostics, isOurs)
			return failure
		}
	}
	kept := slices.Clone(p.names[:p.required])
	for i, name := range p.names {
		if i < p.required && blamed[i] && !theirs {
			return p.unknown(name)
		}
		if i >= p.required && !blamed[i] {
			kept = append(kept, name)
		}
	}
	switch {
	case len(kept) < len(p.names):
		p.names = kept
	case len(p.names) > p.required:
		p.names = p.names[:p.required]
	case p.required > 0:
		return p.unknown(strings.Join(p.names, " or "))
	default:
		return failure
	}
	return nil
}

// unknown returns the error for a name that is no kernel's.
func (p *prober) unknown(name string) error {
	_, o, err := p.run(nil)
	if err != nil {
		return err
	}
	names, overloaded := o.names()
	if slices.Contains(overloaded, name) {
		return Reject("", "several kernels are named %s; give each a name of its own", name)
	}
	for _, d := range p.functions {
		if d.kernel && d.template {
			names = append(names, d.name+"<...>")
		}
	}
	names = append(names, overloaded...)
	slices.Sort(names)
	list := cmp.Or(strings.Join(slices.Compact(names), ", "), "no kernels")
	return Reject("", "there is no kernel %q; the program has %s", name, list)
}
