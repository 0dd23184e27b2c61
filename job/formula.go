package job

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"go.yaml.in/yaml/v3"
)

// names holds what a formula may mention: the vars and the buffers.
type names map[string]bool

// formula is a constant, a name, or arithmetic on names. Its value is an int, a
// uint64 past the range of that, a float64, a bool, a string or a layout.
type formula struct {
	line     int
	text     string
	constant any
	uses     []string
	// program is nil for a constant or a lone name.
	program *vm.Program
	// fault says why a var or define is no formula.
	fault error
}

func (f *formula) isText() bool {
	_, ok := f.constant.(string)
	return ok
}

// namePrefix keeps a name such as "in" or "max" from being one of expr's own.
const namePrefix = "job_name_"

var (
	// word finds a string, a field, a call, a name, or what no formula may have.
	word     = regexp.MustCompile(`'[^']*'|"[^"]*"|\.?\b[A-Za-z_]\w*(\s*\()?|[[:^ascii:]]+|\^|//|/\*`)
	keywords = []string{"and", "or", "not", "true", "false"}

	// These mean one thing in C and another in Python or on paper.
	errAmbiguous = errors.New("is ambiguous")
	rewrites     = map[string]string{"^": "** for a power", "//": "floor(a / b)", "/*": "a comment after #"}
)

// formula returns, with an error, only the names that the text uses.
func (known names) formula(text string, line int) (*formula, error) {
	text = strings.TrimSpace(text)
	f := &formula{line: line, text: text}
	if known[text] {
		f.uses = []string{text}
		return f, nil
	}
	if f.constant = literal(text); f.constant != nil {
		return f, nil
	}
	var err, ambiguity error
	source := word.ReplaceAllStringFunc(text, func(w string) string {
		name, isCall := strings.CutSuffix(w, "(")
		name = strings.TrimSpace(name)
		switch {
		case strings.ContainsAny(w[:1], `'".`) || slices.Contains(keywords, name):
		case rewrites[name] != "":
			ambiguity = fmt.Errorf("%s %w: write %s", name, errAmbiguous, rewrites[name])
		case isCall && !slices.Contains(functions, name):
			err = fmt.Errorf("unknown function %q: want one of %s", name, strings.Join(functions, ", "))
		case isCall:
		case !known[name]:
			err = unknown("name", name, known)
		default:
			f.uses = append(f.uses, name)
			return namePrefix + w
		}
		return w
	})
	if err = cmp.Or(err, ambiguity); err != nil {
		return f, err
	}
	if f.program, err = expr.Compile(source, arithmetic...); err != nil {
		return f, f.explain(err)
	}
	return f, nil
}

// formulaOrText takes anything that is no formula as text. Ambiguous arithmetic is
// neither, and fails when it is used: C would read n//2 as n.
func (known names) formulaOrText(text string, line int) *formula {
	f, err := known.formula(text, line)
	if err != nil && !errors.Is(err, errAmbiguous) {
		f = &formula{line: line, text: text, constant: text}
	}
	f.fault = err
	return f
}

func (f *formula) explain(err error) error {
	message := err.Error()
	if e, ok := errors.AsType[*file.Error](err); ok {
		message = e.Message
	}
	return fmt.Errorf("%.60q: %s", f.text, strings.ReplaceAll(message, namePrefix, ""))
}

var namedLiterals = map[string]any{
	"true": true, "false": false, ".inf": math.Inf(1), "+.inf": math.Inf(1), "-.inf": math.Inf(-1), ".nan": math.NaN(),
}

// literal reads a number or a bool as YAML 1.2 does, or returns nil.
func literal(text string) any {
	digits, base := strings.ReplaceAll(text, "_", ""), 10
	lower := strings.ToLower(text)
	if strings.HasPrefix(lower, "0x") || strings.HasPrefix(lower, "0o") || strings.HasPrefix(lower, "0b") {
		base = 0
	}
	if n, err := strconv.ParseInt(digits, base, 0); err == nil {
		return int(n)
	} else if n, err := strconv.ParseUint(digits, base, 64); err == nil {
		return n
	}
	if x, err := strconv.ParseFloat(digits, 64); err == nil {
		return x
	}
	return namedLiterals[lower]
}

// formula parses a value, and returns nil for an absent one.
func (p *parser) formula(n *yaml.Node, what string) *formula {
	if n == nil {
		return nil
	}
	f, err := p.names.formula(p.scalar(n, what), n.Line)
	if err != nil {
		p.fail(n, "%s: %w", what, err)
	}
	return f
}

// formulas parses a list, and returns nil only for an absent one.
func (p *parser) formulas(n *yaml.Node, what string) []*formula {
	if n == nil {
		return nil
	} else if isNull(n) {
		p.fail(n, "%s: want a value or a list, got nothing", what)
	}
	list := []*formula{}
	for _, item := range items(n) {
		list = append(list, p.formula(item, what))
	}
	return list
}
