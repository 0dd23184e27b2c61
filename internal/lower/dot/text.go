package dot

import (
	"html"
	"strings"
	"unicode"
	"unicode/utf8"
)

// In characters: the most of a text that is shown, and the width of a note.
const (
	maxText   = 120
	noteWidth = 36
)

// shown cuts a text short, and replaces what cannot be drawn on one line.
func shown(text string) string {
	var runes []rune
	for _, r := range text {
		switch {
		case len(runes) == maxText:
			return string(runes) + "…"
		case unicode.IsSpace(r):
			r = ' '
		case !unicode.IsGraphic(r):
			r = unicode.ReplacementChar
		}
		runes = append(runes, r)
	}
	return string(runes)
}

func wrap(text string) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < noteWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// escape is for an HTML label, in which Graphviz still expands \N and its like.
func escape(text string) string {
	return strings.ReplaceAll(html.EscapeString(text), `\`, `\\`)
}
