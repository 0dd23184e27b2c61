package main

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

func init() {
	register("completion", "Print a script that completes commands and flags in a shell.", &completionCmd{})
	register("complete-word", "List the completions of the last word.", &completeWordCmd{}, `hidden:""`)
}

//go:embed completion
var completionScripts embed.FS

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return `Put one of these in your shell's startup file:

  eval "$(kernflow completion bash)"
  eval "$(kernflow completion zsh)"
  kernflow completion fish | source`
}

func (c *completionCmd) Run(_ context.Context, out *console) error {
	script, err := completionScripts.ReadFile("completion/" + c.Shell)
	if err == nil {
		_, err = out.stdout.Write(script)
	}
	return err
}

type completeWordCmd struct {
	Words []string `arg:"" sep:"none"`
}

// Run prints nothing where a file belongs, and the shell then offers files.
func (c *completeWordCmd) Run(parsed *kong.Context, out *console) error {
	node, last := parsed.Model.Node, len(c.Words)-1
	for _, word := range c.Words[:last] {
		if i := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	matches := ""
	for _, choice := range choices(node, c.Words[max(last-1, 0)], c.Words[last]) {
		if choice != "" && strings.HasPrefix(choice, c.Words[last]) {
			matches += choice + "\n"
		}
	}
	_, err := fmt.Fprint(out.stdout, matches)
	return err
}

func choices(node *kong.Node, previous, word string) (words []string) {
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if strings.HasPrefix(word, "-") {
			words = append(words, "--"+flag.Name)
		} else if !flag.IsBool() && (previous == "--"+flag.Name || previous == "-"+string(flag.Short)) {
			return flag.EnumSlice()
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			words = append(words, child.Name)
		}
	}
	for _, arg := range node.Positional {
		words = append(words, arg.EnumSlice()...)
	}
	return words
}
