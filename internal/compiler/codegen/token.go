package codegen

import (
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

type tokenKind uint8

const (
	wordToken tokenKind = iota + 1
	literalToken
	symbolToken
	// A localToken is a word that hides a parameter.
	localToken
)

// token is a C preprocessing token. Writing each token's space and text gives
// the source back, line for line.
type token struct {
	space, text string
	line        int32
	// directive is the line on which the token's directive starts, or 0.
	directive int32
	kind      tokenKind
}

type tokens []token

// at returns the text of token j, or "" outside the list.
func (ts tokens) at(j int) string {
	if j < 0 || j >= len(ts) {
		return ""
	}
	return ts[j].text
}

// isName reports whether token j is a word other than the name of a member.
func (ts tokens) isName(j int) bool {
	return j >= 0 && j < len(ts) && ts[j].kind == wordToken && ts.at(j-1) != "." && ts.at(j-1) != "->"
}

// nesting is 1 for an opening bracket of any shape, and -1 for a closing one.
func nesting(text string) int {
	switch text {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	default:
		return 0
	}
}

// closer returns the index of the bracket that closes the one at j, or len(ts).
func (ts tokens) closer(j int) int {
	for depth := 0; j < len(ts); j++ {
		if depth += nesting(ts[j].text); depth == 0 {
			break
		}
	}
	return j
}

// expressionEnd returns the index after the assignment expression at j.
func (ts tokens) expressionEnd(j int) int {
	for questions := 0; j < len(ts); j++ {
		switch text := ts[j].text; {
		case nesting(text) > 0:
			j = ts.closer(j)
		case text == "?":
			questions++
		case text == ":" && questions > 0:
			questions--
		case nesting(text) < 0, text == ";", text == ":", text == "," && questions == 0:
			return j
		}
	}
	return len(ts)
}

// oneLine returns the tokens without comments or line breaks.
func (ts tokens) oneLine() tokens {
	line := append(tokens(nil), ts...)
	for j := range line {
		if line[j].space != "" {
			line[j].space = " "
		}
	}
	return line
}

func (ts tokens) String() string {
	var b strings.Builder
	for _, t := range ts {
		b.WriteString(t.space)
		b.WriteString(t.text)
	}
	return b.String()
}

// sourceError reports a fault in a user's text. line may be 0.
func sourceError(file string, line int32, format string, args ...any) error {
	d := op.Diagnostic{File: file, Line: int(line), Severity: "error", Message: fmt.Sprintf(format, args...)}
	return &op.CompileError{Log: d.String(), Diagnostics: []op.Diagnostic{d}}
}

// lex splits text into tokens. file names it in errors.
func lex(file, text string) (tokens, error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	if j := strings.IndexByte(text, 0); j >= 0 {
		return nil, sourceError(file, 1+lines(text[:j]), "the text holds a NUL byte")
	}
	ts := make(tokens, 0, len(text)/2)
	line, directive := int32(1), int32(0)
	for {
		size, broken := spaceSize(text)
		space := text[:size]
		line += lines(space)
		if text = text[size:]; text == "" {
			return ts, nil
		}
		if strings.HasPrefix(text, "/*") {
			return nil, sourceError(file, line, "the comment is not closed")
		}
		kind, size := tokenSize(text)
		if size == 0 {
			return nil, sourceError(file, line, "the quote %c is not closed", text[0])
		}
		if broken || len(ts) == 0 {
			if directive = 0; text[0] == '#' {
				directive = line
			}
		}
		ts = append(ts, token{space, text[:size], line, directive, kind})
		line += lines(text[:size])
		text = text[size:]
	}
}

func lines(s string) int32 { return int32(strings.Count(s, "\n")) }

// spliceSize measures the backslash and line break that s starts with, if any.
func spliceSize(s string) int {
	switch {
	case strings.HasPrefix(s, "\\\n"):
		return 2
	case strings.HasPrefix(s, "\\\r\n"):
		return 3
	default:
		return 0
	}
}

// spaceSize measures the white space and whole comments that s starts with, and
// reports whether they end a line.
func spaceSize(s string) (size int, broken bool) {
	for size < len(s) {
		switch rest := s[size:]; {
		case rest[0] == ' ' || rest[0] >= '\t' && rest[0] <= '\r':
			broken = broken || rest[0] == '\n'
			size++
		case spliceSize(rest) > 0:
			size += spliceSize(rest)
		case strings.HasPrefix(rest, "//"):
			for size < len(s) && s[size] != '\n' {
				size += max(1, spliceSize(s[size:]))
			}
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			size += strings.Index(rest[2:], "*/") + 4
		default:
			return size, broken
		}
	}
	return size, broken
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func inWord(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c >= 0x80 || isDigit(c)
}

// tokenSize measures the token that s starts with. An open quote gives 0.
func tokenSize(s string) (tokenKind, int) {
	size := 1
	switch c := s[0]; {
	case isDigit(c), c == '.' && len(s) > 1 && isDigit(s[1]):
		for size < len(s) && (inWord(s[size]) || s[size] == '.' || isExponent(s[size-1], s[size])) {
			size++
		}
		return literalToken, size
	case inWord(c):
		for size < len(s) && inWord(s[size]) {
			size++
		}
		return wordToken, size
	case c == '"', c == '\'':
		return literalToken, quoteSize(s)
	case len(s) > 1 && (s[1] == '=' && strings.IndexByte("+-*/%&|^<>=!", c) >= 0 ||
		s[1] == c && strings.IndexByte("+-&|<>#", c) >= 0 || s[:2] == "->"):
		return symbolToken, 2
	default:
		return symbolToken, 1
	}
}

func isExponent(letter, sign byte) bool {
	return (letter|0x20 == 'e' || letter|0x20 == 'p') && (sign == '+' || sign == '-')
}

func quoteSize(s string) int {
	for size := 1; size < len(s) && s[size] != '\n'; size++ {
		switch s[size] {
		case s[0]:
			return size + 1
		case '\\':
			size += max(1, spliceSize(s[size:])-1)
		}
	}
	return 0
}

// checkBrackets makes sure that ts cannot close a block that it did not open.
func checkBrackets(file string, ts tokens) error {
	var open tokens
	for _, t := range ts {
		switch n := nesting(t.text); {
		case t.directive != 0:
		case n > 0:
			open = append(open, t)
		case n < 0 && len(open) > 0 && strings.Contains("() [] {}", open.at(len(open)-1)+t.text):
			open = open[:len(open)-1]
		case n < 0:
			return sourceError(file, t.line, "unbalanced brackets: nothing opens this %s", t.text)
		}
	}
	if len(open) > 0 {
		last := open[len(open)-1]
		return sourceError(file, last.line, "unbalanced brackets: nothing closes this %s", last.text)
	}
	return nil
}
