package codegen

import (
	"github.com/kernflow/kernflow/internal/compile"
	"github.com/kernflow/kernflow/internal/ir"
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

func readSource(f *ir.ForKernel) (*source, error) {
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
func sourceOf(f *ir.ForKernel) *source {
	s, err := readSource(f)
	if err != nil {
		panic("codegen: a ForKernel that NewFor did not make: " + err.Error())
	}
	return s
}

func (s *source) readSetting(setting ir.Setting) error {
	switch setting.Kind {
	case ir.PreludeSetting:
		ts, err := s.readCode(preludeFile, setting.Value)
		s.preludes = append(s.preludes, ts)
		return err
	case ir.DefineSetting:
		ts, err := lex("define "+setting.Name, compile.MacroText(setting))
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
	for _, d := range ts.macros() {
		s.addMacro(d.name, d.value)
	}
	return ts, checkBrackets(file, ts)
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
