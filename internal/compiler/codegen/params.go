package codegen

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

var reductions = map[string]op.ParamKind{"sum": op.SumParam, "min": op.MinParam, "max": op.MaxParam}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	axisNames = wordSet("ix iy iz nx ny nz")
	keywords  = wordSet(`auto break case char const continue default do double else enum extern float for goto if
		inline int long register restrict return short signed sizeof static struct switch typedef union unsigned
		void volatile while true false`)
)

func (s *source) parseParams(kernel, text string) ([]op.Param, error) {
	ts, err := lex(kernel, text)
	if err != nil || len(ts) == 0 || len(ts) == 1 && ts.at(0) == "void" {
		return nil, err
	}
	var params []op.Param
	taken := map[string]bool{}
	for len(ts) > 0 {
		end := slices.IndexFunc(ts, func(t token) bool { return t.text == "," })
		if end < 0 {
			end = len(ts)
		}
		p, err := s.parseParam(ts[:end])
		if err == nil && taken[p.Name] {
			err = fmt.Errorf("duplicate name %s", p.Name)
		}
		if err != nil {
			return nil, sourceError(kernel, 0, "parameter %d (%s): %v",
				len(params)+1, strings.TrimSpace(ts[:end].oneLine().String()), err)
		}
		params, taken[p.Name] = append(params, p), true
		ts = ts[min(end+1, len(ts)):]
	}
	return params, nil
}

func (s *source) parseParam(ts tokens) (op.Param, error) {
	last := len(ts) - 1
	if last < 1 || ts[last].kind != wordToken || keywords[ts.at(last)] || numberName(ts[last:]) != "" {
		return op.Param{}, errors.New("want a type and a name, as in float a, float& y or const float* u")
	}
	p := op.Param{Name: ts.at(last)}
	if p.Name == "i" || p.Name == "n" || axisNames[p.Name] || strings.HasPrefix(strings.ToLower(p.Name), "kf_") {
		return p, fmt.Errorf("the name %s is reserved", p.Name)
	}
	if s.macros[p.Name] != nil {
		return p, fmt.Errorf("%s is also the name of a define", p.Name)
	}
	ts = ts[:last]
	reduction, reduces := reductions[ts.at(0)]
	if reduces {
		ts = ts[1:]
	}
	words, err := parseDeclarator(&p, ts)
	if err == nil {
		p.CType, p.Type, err = s.parseType(words)
	}
	switch {
	case err != nil || !reduces:
		return p, err
	case p.Kind != op.ElementParam || p.Const:
		return p, errors.New("a reduction is a reference that is not const, as in sum float& s")
	case p.Type.Class == op.Struct || p.CType == "half" || p.CType == "bool":
		return p, fmt.Errorf("a reduction takes float, double or an integer type, not %s", p.CType)
	}
	p.Kind = reduction
	return p, nil
}

// parseDeclarator sets p.Kind and p.Const, and returns the words of the type.
func parseDeclarator(p *op.Param, ts tokens) (tokens, error) {
	var words tokens
	p.Kind = op.ScalarParam
	for _, t := range ts {
		inType := p.Kind == op.ScalarParam
		switch {
		case t.text == "const":
			p.Const = p.Const || inType
		case !inType && (t.text == "restrict" || t.text == "__restrict" || t.text == "__restrict__"):
		case inType && t.text == "*":
			p.Kind = op.PointerParam
		case inType && t.text == "&":
			p.Kind = op.ElementParam
		case inType && t.kind == wordToken:
			words = append(words, t)
		default:
			return nil, fmt.Errorf("unexpected %s", t.text)
		}
	}
	return words, nil
}

// parseType follows defines and typedefs, so that a number under another name
// is not taken for a struct.
func (s *source) parseType(words tokens) (string, op.Type, error) {
	const mostAliases = 16
	for range mostAliases {
		if name := numberName(words); name != "" {
			return name, numbers[name], nil
		}
		aliases := s.aliases(words.at(0))
		if len(words) != 1 || len(aliases) != 1 || len(aliases[0]) != 1 && numberName(aliases[0]) == "" {
			break
		}
		words = aliases[0]
	}
	if words.at(0) == "struct" {
		words = words[1:]
	}
	if len(words) != 1 || !words.isName(0) || keywords[words.at(0)] || !s.preludeMentions(words.at(0)) {
		return "", op.Type{}, fmt.Errorf("unknown type %q: want a number type, or a struct from a prelude",
			strings.TrimSpace(words.oneLine().String()))
	}
	return words.at(0), op.Type{Class: op.Struct}, nil
}
