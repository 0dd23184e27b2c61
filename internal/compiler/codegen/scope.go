package codegen

import "slices"

// hideLocals marks the words of ts that have the name of a parameter but stand for
// a local variable or a macro's argument, so that isName is false for them.
func (ts tokens) hideLocals(isParam func(name string) bool) {
	for _, d := range ts.macros() {
		d.hideArguments()
	}
	for j := range ts {
		if !ts.startsDeclaration(j) {
			continue
		}
		for k := j; k == j || ts.at(k-1) == ","; k = ts.expressionEnd(k) + 1 {
			if name := ts.declared(k); isParam(ts.at(name)) {
				ts[name:ts.scopeEnd(j)].hide(ts.at(name))
			}
		}
	}
}

func (d define) hideArguments() {
	if d.value.at(0) != "(" || d.value[0].space != "" {
		return
	}
	for _, t := range d.value[:d.value.closer(0)] {
		d.value.hide(t.text)
	}
}

func (ts tokens) hide(name string) {
	for j := range ts {
		if ts[j].kind == wordToken && ts[j].text == name {
			ts[j].kind = localToken
		}
	}
}

var statementWords = wordSet("return else do goto case sizeof")

// startsDeclaration needs no list of the user's types: no other statement starts
// with two words, or assigns to a product.
func (ts tokens) startsDeclaration(j int) bool {
	before := ts.at(j - 1)
	starts := j == 0 || ts[j-1].directive != 0 || before == ";" || before == "{" || before == "}" ||
		before == "(" && ts.at(j-2) == "for"
	if !starts || ts[j].directive != 0 || ts[j].kind != wordToken || statementWords[ts[j].text] {
		return false
	}
	name := ts.declared(j)
	return name > j && (ts.at(j+1) != "*" || numberName(ts[j:j+1]) != "" || ts.at(name+1) == "=" || ts.at(name+1) == ";")
}

// declared returns the last of the words and stars that start at j.
func (ts tokens) declared(j int) int {
	for j < len(ts) && (ts[j].kind == wordToken || ts[j].kind == localToken || ts[j].text == "*") {
		j++
	}
	return j - 1
}

// scopeEnd returns the index after the scope of the declaration at j.
func (ts tokens) scopeEnd(j int) int {
	if ts.at(j-1) == "(" {
		return min(ts.statementEnd(j-2), len(ts))
	}
	for depth := 0; j < len(ts) && depth >= 0; j++ {
		depth += nesting(ts[j].text)
	}
	return j
}

// statementEnd returns the index after the statement at j.
func (ts tokens) statementEnd(j int) int {
	for j < len(ts) && ts[j].directive != 0 {
		j++
	}
	switch first := ts.at(j); {
	case first == "{":
		return ts.closer(j) + 1
	case first == "do":
		return ts.statementEnd(ts.statementEnd(j + 1))
	case slices.Contains([]string{"for", "while", "switch", "if"}, first):
		end := ts.statementEnd(ts.closer(j+1) + 1)
		if first == "if" && ts.at(end) == "else" {
			return ts.statementEnd(end + 1)
		}
		return end
	}
	for j = ts.expressionEnd(j); j < len(ts) && ts.at(j) != ";"; {
		j = ts.expressionEnd(j + 1)
	}
	return j + 1
}
