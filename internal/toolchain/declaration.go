package toolchain

import (
	"slices"
	"strings"
)

// definition is a function that the source seems to define. No macro is expanded
// and no condition is tested, so it is only a hint, which the compiler confirms.
type definition struct {
	name             string
	kernel, template bool
	params           []spelling
	// body is the place after the opening brace.
	body int
}

// spelling is a parameter as the source has it.
type spelling struct {
	name, ctype string
	// stars counts what ctype leaves out: each *, & and [].
	stars int
}

var (
	// attributes are followed by parentheses that hold no parameters.
	attributes = []string{"__attribute__", "__launch_bounds__", "__cluster_dims__", "__maxnreg__",
		"noexcept", "throw", "requires"}
	qualifiers = []string{"const", "volatile", "struct", "typename", "*", "&",
		"__restrict__", "__restrict", "__grid_constant__"}
	typeWords = []string{"void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"}
)

// declarations is what a source seems to have outside functions.
type declarations struct {
	functions []definition
	// variables is by qualified name.
	variables map[string]variable
	// macros holds the text of each macro, of all its definitions together.
	macros map[string]string
}

// variable says whether a variable is const, and whether its declaration places
// it on the device.
type variable struct{ constant, placed bool }

func declarationsOf(source string) declarations {
	code, macros := codeOf(source)
	found := declarations{variables: map[string]variable{}, macros: macros}
	var scopes []string // each is "" or ends in ::
	start := 0
	for i := 0; i < len(code); i++ {
		head := code[start:i]
		switch code[i].text {
		case "{":
			if name, ok := scopeName(head); ok {
				scopes = append(scopes, name)
				break
			}
			found.add(strings.Join(scopes, ""), head, code[i].at+1)
			i = closing(code, i)
		case "}":
			scopes = scopes[:max(0, len(scopes)-1)]
		case ";":
			found.add(strings.Join(scopes, ""), head, 0)
		default:
			continue
		}
		start = min(i+1, len(code))
	}
	return found
}

// add notes what head declares. body is 0 unless a brace follows it.
func (ds *declarations) add(scope string, head []token, body int) {
	if name, constant := parseVariable(head); name != "" {
		// Other conditions may declare the same name otherwise.
		before, seen := ds.variables[scope+name]
		ds.variables[scope+name] = variable{
			constant: constant && (before.constant || !seen),
			placed:   before.placed || ds.says(head, "__device__") || ds.says(head, "__constant__"),
		}
	} else if d, ok := parseHead(head); ok && body > 0 {
		d.name = scope + d.name
		d.body = body
		d.kernel = ds.says(head, "__global__")
		ds.functions = append(ds.functions, d)
	}
}

// says reports whether head has the word, or a macro that holds it.
func (ds *declarations) says(head []token, word string) bool {
	return slices.ContainsFunc(head, func(t token) bool {
		return t.text == word || strings.Contains(ds.macros[t.text], word)
	})
}

// parseVariable recognises a run of words, perhaps with [] or = after it.
func parseVariable(head []token) (name string, constant bool) {
	for _, t := range head {
		switch {
		case t.text == "=" || t.text == "[":
			return name, constant
		case t.kind != wordToken && t.text != "::" && t.text != ":":
			return "", false
		}
		name = t.text
		constant = constant || t.text == "const" || t.text == "constexpr"
	}
	return name, constant
}

// codeOf returns the tokens outside directives and #if 0, and the macros that
// take no arguments.
func codeOf(source string) (code []token, macros map[string]string) {
	macros = map[string]string{}
	directives := outlineOf(source).directives
	at, hidden := 0, 0 // hidden counts the conditions that are open since an #if 0.
	for _, d := range append(directives, directive{start: len(source), end: len(source)}) {
		for t := range tokens(source[at:d.start]) {
			t.at += at
			if !t.blank() && hidden == 0 {
				code = append(code, t)
			}
		}
		at = d.end
		macro, text := leadingWord(d.arg)
		switch {
		case d.opens() && (hidden > 0 || d.arg == "0"):
			hidden++
		case hidden > 0 && d.name == "endif" || hidden == 1 && d.branches():
			hidden--
		case d.name == "define" && !strings.HasPrefix(text, "("):
			macros[macro] += text
		}
	}
	return code, macros
}

// scopeName recognises what precedes the brace of a namespace, a class or
// extern "C".
func scopeName(head []token) (string, bool) {
	if n := len(head); n >= 2 && head[n-2].text == "extern" && head[n-1].kind == literalToken {
		return "", true
	}
	if indexOf(head, "struct", "class") >= 0 && indexOf(head, "(", "=") < 0 {
		if bases := indexOf(head, ":"); bases > 0 {
			head = head[:bases]
		}
		return head[len(head)-1].text + "::", true
	}
	i := indexOf(head, "namespace")
	if i < 0 || i == len(head)-1 {
		return "", i >= 0
	}
	return spell(head[i+1:]) + "::", true
}

// parseHead reads what precedes the brace of a function.
func parseHead(head []token) (definition, bool) {
	open, end := 0, 0
	for i := 1; i < len(head); i++ {
		if head[i].text == "(" {
			last := closing(head, i)
			if !slices.Contains(attributes, head[i-1].text) {
				open, end = i, last
			}
			i = last
		}
	}
	if open == 0 || end == len(head) || !isIdentifier(head[open-1].text) {
		return definition{}, false
	}
	first := open - 1
	for first >= 2 && head[first-1].text == "::" {
		first -= 2
	}
	return definition{
		name:     spell(head[first:open]),
		template: indexOf(head, "template") >= 0,
		params:   parseParams(head[open+1 : end]),
	}, true
}

func parseParams(list []token) []spelling {
	if len(list) == 0 || len(list) == 1 && list[0].text == "void" {
		return nil
	}
	var params []spelling
	start, depth := 0, 0
	for i, t := range list {
		switch t.text {
		case "(", "[", "<":
			depth++
		case ")", "]", ">":
			depth--
		case ",":
			if depth == 0 {
				params = append(params, parseParam(list[start:i]))
				start = i + 1
			}
		}
	}
	return append(params, parseParam(list[start:]))
}

func parseParam(param []token) spelling {
	stars := 0
	for _, t := range param {
		if t.text == "*" || t.text == "&" || t.text == "[" {
			stars++
		}
	}
	if i := indexOf(param, "=", "["); i >= 0 {
		param = param[:i]
	}
	param = slices.DeleteFunc(slices.Clone(param), func(t token) bool { return slices.Contains(qualifiers, t.text) })
	n := len(param)
	// The name stands in parentheses in float (*rows)[4].
	nameInParentheses := n >= 4 && param[n-3].text == "(" && indexOf(param, ")") == n-1
	endsInName := n >= 2 && isIdentifier(param[n-1].text) && !slices.Contains(typeWords, param[n-1].text)
	switch {
	case nameInParentheses:
		return spelling{name: param[n-2].text}
	case indexOf(param, "(") >= 0:
		return spelling{}
	case endsInName && param[n-2].text != "::":
		return spelling{param[n-1].text, spell(param[:n-1]), stars}
	default:
		return spelling{"", spell(param), stars}
	}
}

// closing returns the index of the bracket that matches the one at open, or
// len(code).
func closing(code []token, open int) int {
	closer, depth := ")", 0
	if code[open].text == "{" {
		closer = "}"
	}
	for i := open; i < len(code); i++ {
		switch code[i].text {
		case code[open].text:
			depth++
		case closer:
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(code)
}

// indexOf returns the index of the first token that has one of the texts, or -1.
func indexOf(code []token, texts ...string) int {
	return slices.IndexFunc(code, func(t token) bool { return slices.Contains(texts, t.text) })
}

// spell joins tokens, with spaces only between words and after commas.
func spell(code []token) string {
	var b strings.Builder
	for i, t := range code {
		if i > 0 && (t.kind == wordToken && code[i-1].kind == wordToken || code[i-1].text == ",") {
			b.WriteByte(' ')
		}
		b.WriteString(t.text)
	}
	return b.String()
}
