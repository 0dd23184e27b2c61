package toolchain

import (
	"iter"
	"strings"
)

type tokenKind uint8

const (
	spaceToken tokenKind = iota // also a backslash that joins two lines
	commentToken
	newlineToken
	wordToken    // an identifier or a number
	literalToken // a string or a character
	markToken    // "::", or any other one byte
)

// token is a piece of C or C++ source that starts at byte at.
type token struct {
	kind tokenKind
	text string
	at   int
}

func (t token) blank() bool { return t.kind <= newlineToken }

// tokens cuts any text into tokens, leaving nothing out.
func tokens(source string) iter.Seq[token] {
	return func(yield func(token) bool) {
		for at := 0; at < len(source); {
			kind, n := nextToken(source[at:])
			if !yield(token{kind, source[at : at+n], at}) {
				return
			}
			at += n
		}
	}
}

func nextToken(s string) (tokenKind, int) {
	c := s[0]
	switch {
	case c == '\n':
		return newlineToken, 1
	case c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v':
		return spaceToken, 1
	case isWordByte(c):
		return wordOrRawString(s)
	case c == '"' || c == '\'':
		return literalToken, quotedLength(s)
	case strings.HasPrefix(s, "\\\n"):
		return spaceToken, 2
	case strings.HasPrefix(s, "//"):
		return commentToken, lineLength(s)
	case strings.HasPrefix(s, "/*"):
		return commentToken, through(s, 2, "*/")
	case strings.HasPrefix(s, "::"):
		return markToken, 2
	default:
		return markToken, 1
	}
}

func wordOrRawString(s string) (tokenKind, int) {
	n := 1
	for ; n < len(s); n++ {
		separatesDigits := isDigit(s[0]) && s[n] == '\'' && n+1 < len(s) && isWordByte(s[n+1])
		if !isWordByte(s[n]) && !separatesDigits {
			break
		}
	}
	switch s[:n] {
	case "R", "LR", "uR", "UR", "u8R":
		const longestDelimiter = 16
		opening, _, ok := strings.Cut(s[n:min(len(s), n+longestDelimiter+2)], "(")
		if ok && strings.HasPrefix(opening, `"`) {
			return literalToken, through(s, n+len(opening), ")"+opening[1:]+`"`)
		}
	}
	return wordToken, n
}

// quotedLength ends an unclosed literal with its line, as compilers do for the
// apostrophes in text that #if leaves out.
func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '\n':
			return i
		case s[0]:
			return i + 1
		}
	}
	return len(s)
}

// lineLength is the length up to the first newline that no backslash joins.
func lineLength(s string) int {
	for i := 1; i < len(s); i++ {
		if s[i] == '\n' && s[i-1] != '\\' {
			return i
		}
	}
	return len(s)
}

// through is the length of s up to and including the first end after from.
func through(s string, from int, end string) int {
	if i := strings.Index(s[from:], end); i >= 0 {
		return from + i + len(end)
	}
	return len(s)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c >= 0x80
}

// leadingWord splits s after the identifier that it starts with, if any.
func leadingWord(s string) (word, rest string) {
	n := 0
	for n < len(s) && isWordByte(s[n]) && !isDigit(s[0]) {
		n++
	}
	return s[:n], s[n:]
}

func isIdentifier(s string) bool {
	word, rest := leadingWord(s)
	return word != "" && rest == ""
}

// withoutComments returns source on one line, with a space for each comment.
func withoutComments(source string) string {
	var b strings.Builder
	for t := range tokens(source) {
		if t.kind == commentToken || t.kind == newlineToken {
			b.WriteByte(' ')
		} else {
			b.WriteString(strings.ReplaceAll(t.text, "\\\n", ""))
		}
	}
	return strings.TrimSpace(b.String())
}
