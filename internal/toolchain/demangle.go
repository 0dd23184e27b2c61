package toolchain

import (
	"strings"

	cxx "github.com/ianlancetaylor/demangle"
)

// demangle returns the qualified name in a symbol, less unnamed namespaces and
// the arguments of a template, and whether it had any. It returns "" for symbols
// that have no such name, such as tables of virtual functions.
func demangle(symbol string) (name string, template bool) {
	if !strings.HasPrefix(symbol, "_Z") {
		return symbol, false
	}
	// The static variables of lambdas, local classes and qualified methods are given no name.
	if hasAnyPrefix(symbol, "_ZZZ", "_ZZNK", "_ZZNV", "_ZZNR", "_ZZNO") {
		return "", false
	}
	// A symbol that does not parse has no tree, and so no name.
	tree, _ := cxx.ToAST(symbol, cxx.NoParams)
	var parts []string
	var visit func(cxx.AST)
	visit = func(node cxx.AST) {
		switch node := node.(type) {
		case *cxx.Name:
			if !hasAnyPrefix(node.Name, "(anonymous namespace)", "_INTERNAL_") {
				parts = append(parts, node.Name)
			}
		case *cxx.Qualified:
			visit(node.Scope)
			if parts != nil || !node.LocalName {
				visit(node.Name)
			}
		case *cxx.Template:
			template = true
			visit(node.Name)
		case *cxx.Typed:
			visit(node.Name)
		}
	}
	visit(tree)
	return strings.Join(parts, "::"), template
}
