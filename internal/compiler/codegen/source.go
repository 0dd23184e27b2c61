package codegen

import (
	"strings"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// preludeFile is what diagnostics call a prelude.
const preludeFile = "prelude"

// source is the text of a For kernel and of its settings, as tokens.
type source struct {
	body     tokens
	preludes []tokens
	defines  []define
	// macros holds, for each name, all that defines and directives make of it. A
	// macro's parameter list counts as part of its text.
	macros map[string][]tokens
}

type define struct {
	name  string
	value tokens
}

func readSource(f *op.ForKernel) (*source, error) {
	s := &source{}
	for _, setting := range f.Settings {
		if err := s.readSetting(setting); err != nil {
			return nil, err
		}
	}
	var err error
	s.body, err = s.readCode(f.Name, f.Body)
	return s, err
}

// sourceOf reads a kernel that NewFor has accepted.
func sourceOf(f *op.ForKernel) *source {
	s, err := readSource(f)
	if err != nil {
		panic("codegen: a ForKernel that NewFor did not make: " + err.Error())
	}
	return s
}

func (s *source) readSetting(setting op.Setting) error {
	switch setting.Kind {
	case op.PreludeSetting:
		ts, err := s.readCode(preludeFile, setting.Value)
		s.preludes = append(s.preludes, ts)
		return err
	case op.DefineSetting:
		ts, err := lex("define "+setting.Name, toolchain.MacroText(setting))
		s.defines = append(s.defines, define{setting.Name, ts.oneLine()})
		s.addMacro(setting.Name, ts)
		return err
	default:
		return nil
	}
}

func (s *source) readCode(file, text string) (tokens, error) {
	ts, err := lex(file, text)
	if err != nil {
		return nil, err
	}
	ts.dropStandardIncludes()
	for _, d := range ts.macros() {
		s.addMacro(d.name, d.value)
	}
	return ts, checkBrackets(file, ts)
}

// standardHeaders are those whose names every unit has, though no GPU has the files.
var standardHeaders = wordSet("<float.h> <limits.h> <math.h> <stdbool.h> <stddef.h> <stdint.h> <stdio.h>")

func (ts tokens) dropStandardIncludes() {
	const length = 7
	for j := 0; j+length <= len(ts); j++ {
		if ts[j].text != "#" || ts[j+1].text != "include" ||
			!standardHeaders[strings.TrimSpace(ts[j+2:j+length].String())] {
			continue
		}
		// A lone # is a directive that does nothing.
		for k := j + 1; k < j+length; k++ {
			ts[k].text, ts[k].kind = "", symbolToken
		}
	}
}

// toOpenCL respells what OpenCL C reads differently. There long long has 128 bits,
// and a function has no static variables.
func (s *source) toOpenCL() {
	for _, ts := range s.texts() {
		for j, t := range ts {
			switch {
			case t.text == "long" && ts.at(j+1) == "long":
				ts[j].text = ""
			case t.kind == literalToken && isDigit(t.text[0]):
				ts[j].text = longSuffix.Replace(t.text)
			}
		}
	}
	s.body.dropStatic(0)
	for _, prelude := range s.preludes {
		prelude.dropStatic(1)
	}
}

// dropStatic makes plain constants of the static ones in at least so many brackets.
func (ts tokens) dropStatic(least int) {
	depth := 0
	for j, t := range ts {
		depth += nesting(t.text)
		if depth >= least && t.text == "static" && ts.at(j+1) == "const" {
			ts[j].text = ""
		}
	}
}

var longSuffix = strings.NewReplacer("LL", "L", "ll", "l")

// texts lists all the user's text.
func (s *source) texts() []tokens {
	texts := append([]tokens{s.body}, s.preludes...)
	for _, d := range s.defines {
		texts = append(texts, d.value)
	}
	return texts
}

// checkMembers refuses a half in a struct. It would be a float there, and padding
// may make the struct's size right all the same.
func (s *source) checkMembers() error {
	for _, prelude := range s.preludes {
		for _, d := range prelude.declarations() {
			if d.at(0) != "struct" && d.at(0) != "union" && d.at(0) != "typedef" || d.functionName() != "" {
				continue
			}
			for j, depth := 0, 0; j < len(d); j++ {
				if depth += nesting(d[j].text); depth == 0 || !d.isName(j) || !d.isName(j+1) {
					continue
				}
				if ctype, _, _ := s.parseType(d[j : j+1]); ctype == "half" {
					return sourceError(preludeFile, d[j].line, "member %s is a half, which needs a buffer of its own", d.at(j+1))
				}
			}
		}
	}
	return nil
}

func (s *source) addMacro(name string, value tokens) {
	if s.macros == nil {
		s.macros = map[string][]tokens{}
	}
	s.macros[name] = append(s.macros[name], value)
}

// macros lists the #define directives.
func (ts tokens) macros() []define {
	var found []define
	for j, t := range ts {
		if t.directive == 0 || t.text != "#" || ts.at(j+1) != "define" || !ts.isName(j+2) {
			continue
		}
		end := j + 3
		for end < len(ts) && ts[end].directive == t.directive {
			end++
		}
		found = append(found, define{ts[j+2].text, ts[j+3 : end]})
	}
	return found
}

// declarations splits a prelude at the top level, leaving out directives.
func (ts tokens) declarations() []tokens {
	var found []tokens
	start := 0
	for j := 0; j < len(ts); j++ {
		ends := ts[j].text == ";"
		switch {
		case ts[j].directive != 0:
			if start == j {
				start++
			}
			continue
		case nesting(ts[j].text) > 0:
			ends = ts[j].text == "{" && ts.at(j-1) == ")"
			j = min(ts.closer(j), len(ts)-1)
		}
		if ends {
			found = append(found, ts[start:j+1])
			start = j + 1
		}
	}
	return found
}

// aliases returns what macros and typedefs make of a name.
func (s *source) aliases(name string) []tokens {
	if found := s.macros[name]; found != nil {
		return found
	}
	var found []tokens
	for _, prelude := range s.preludes {
		for _, d := range prelude.declarations() {
			if len(d) > 3 && d.at(0) == "typedef" && d.at(len(d)-2) == name {
				found = append(found, d[1:len(d)-2])
			}
		}
	}
	return found
}

func (s *source) preludeMentions(word string) bool {
	for _, prelude := range s.preludes {
		for _, t := range prelude {
			if t.text == word {
				return true
			}
		}
	}
	return false
}
