package toolchain

import (
	"strconv"
	"strings"
)

// demangle returns the qualified name in a symbol, less unnamed namespaces and
// the arguments of a template, and whether it had any. It returns "" for symbols
// that have no such name, such as tables of virtual functions.
func demangle(symbol string) (name string, template bool) {
	rest, mangled := strings.CutPrefix(symbol, "_Z")
	if !mangled {
		return symbol, false
	}
	rest, local := strings.CutPrefix(rest, "Z")
	rest, nested := strings.CutPrefix(rest, "N")
	var parts []string
	for more := true; more; more = nested {
		part, after := sourceName(strings.TrimPrefix(rest, "L"))
		if part == "" {
			break
		}
		if rest = after; !hasAnyPrefix(part, "_GLOBAL__N", "_INTERNAL_") {
			parts = append(parts, part)
		}
	}
	if local && parts != nil {
		parts = append(parts, localName(rest))
	}
	return strings.Join(parts, "::"), strings.HasPrefix(rest, "I")
}

// sourceName splits s after a name that its length precedes.
func sourceName(s string) (name, rest string) {
	rest = strings.TrimLeft(s, "0123456789")
	n, err := strconv.Atoi(s[:len(s)-len(rest)])
	if err != nil || n > len(rest) {
		return "", s
	}
	return rest[:n], rest[n:]
}

// localName returns the name of a function's static variable, which follows the
// function's parameters and an E.
func localName(s string) string {
	for i := range len(s) {
		if name, rest := sourceName(s[i+1:]); s[i] == 'E' && name != "" && (rest == "" || rest[0] == '_') {
			return name
		}
	}
	return s
}
