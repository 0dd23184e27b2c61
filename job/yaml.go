package job

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parser reads a job from YAML nodes. It keeps its first error and goes on
// with zero values, so that its callers need no test after each value.
type parser struct {
	*Job
	err error
}

func (p *parser) fail(n *yaml.Node, format string, args ...any) {
	if p.err == nil {
		p.err = p.errorAt(n.Line, format, args...)
	}
}

var errorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// syntaxError quotes the line, which shows a tab or a no-break space for what it is.
func (p *parser) syntaxError(message string) error {
	match := errorPrefix.FindStringSubmatch(message)
	line, _ := strconv.Atoi(match[1])
	message = strings.Replace(message[len(match[0]):],
		"character that cannot start any token", "a tab, ` or @ where a value should start", 1)
	lines := strings.Split(p.text, "\n")
	if strings.Contains(message, "UTF-8") {
		message = "save the file as UTF-8"
		line = 1 + slices.IndexFunc(lines, func(l string) bool { return !utf8.ValidString(l) })
	}
	if line > 0 && line <= len(lines) {
		message += fmt.Sprintf(", near %.80q", strings.TrimSuffix(lines[line-1], "\r"))
	}
	return p.errorAt(line, "not valid YAML: %s", message)
}

// decode returns the one document of the file, with each alias replaced by its value.
func (p *parser) decode() (*yaml.Node, error) {
	if len(p.text) > MaxBytes {
		return nil, p.errorAt(0, "the file is larger than the limit of %d bytes", MaxBytes)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(p.text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, p.errorAt(0, "the file is empty")
		case errors.Is(err, io.EOF):
			room := MaxValues
			p.expand(root, &room, 0)
			return root, p.err
		case err != nil:
			return nil, p.syntaxError(err.Error())
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, p.errorAt(doc.Line, "a second YAML document starts here, and a file holds one job")
		default:
			root = doc.Content[0]
		}
	}
}

func (p *parser) expand(n *yaml.Node, room *int, depth int) {
	const maxDepth, bytesPerValue = 200, 64
	*room -= 1 + len(n.Value)/bytesPerValue
	if *room < 0 || depth > maxDepth {
		p.fail(n, "the YAML expands past the limit of %d values or %d levels", MaxValues, maxDepth)
	}
	for i := 0; i < len(n.Content) && p.err == nil; i++ {
		if n.Content[i].Kind == yaml.AliasNode {
			n.Content[i] = n.Content[i].Alias
		}
		p.expand(n.Content[i], room, depth+1)
	}
}

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == "!!null" }

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	default:
		return fmt.Sprintf("%.60q", n.Value)
	}
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries in order, and then those that it merges.
func (p *parser) entries(n *yaml.Node, what string) (all []entry) {
	if isNull(n) {
		return nil
	} else if n.Kind != yaml.MappingNode {
		p.fail(n, "%s: want a mapping, got %s", what, describe(n))
		return nil
	}
	seen := map[string]*yaml.Node{}
	var merged []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if key.Tag == "!!merge" {
			for _, other := range items(pair[1]) {
				merged = append(merged, p.entries(other, what)...)
			}
			continue
		}
		if first := seen[key.Value]; first != nil {
			p.fail(key, "%s: %s is given twice, here and on line %d", what, key.Value, first.Line)
		}
		seen[key.Value] = key
		all = append(all, entry{key, pair[1]})
	}
	for _, e := range merged {
		if seen[e.key.Value] == nil {
			seen[e.key.Value] = e.key
			all = append(all, e)
		}
	}
	return all
}

type fields map[string]*yaml.Node

// fields returns a mapping that may have only these keys.
func (p *parser) fields(n *yaml.Node, what string, keys ...string) fields {
	f := fields{}
	for _, e := range p.entries(n, what) {
		if !slices.Contains(keys, e.key.Value) {
			p.fail(e.key, "%s: unknown key %s: want one of %s", what, describe(e.key), strings.Join(keys, ", "))
		}
		f[e.key.Value] = e.value
	}
	return f
}

// need fails at n unless f has all the keys.
func (p *parser) need(n *yaml.Node, what string, f fields, keys ...string) {
	for _, key := range keys {
		if f[key] == nil {
			p.fail(n, "%s needs %s", what, key)
		}
	}
}

// refuse fails if f has any of the keys.
func (p *parser) refuse(what string, f fields, keys ...string) {
	for _, key := range keys {
		if f[key] != nil {
			p.fail(f[key], "%s takes no %s", what, key)
		}
	}
}

// items returns the items of a list. Any other value is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case isNull(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	default:
		return []*yaml.Node{n}
	}
}

// scalar returns the text of a value, or "" for an absent one.
func (p *parser) scalar(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	} else if n.Kind != yaml.ScalarNode || isNull(n) {
		p.fail(n, "%s: want one value, got %s", what, describe(n))
	}
	return n.Value
}

// digest writes n in a form that comments, layout and the order of keys leave alone.
func (p *parser) digest(w io.Writer, n *yaml.Node) {
	switch {
	case isNull(n):
		fmt.Fprint(w, "~")
	case n.Kind == yaml.MappingNode:
		entries := p.entries(n, "")
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key.Value, b.key.Value) })
		fmt.Fprintf(w, "{%d", len(entries))
		for _, e := range entries {
			p.digest(w, e.key)
			p.digest(w, e.value)
		}
	default:
		fmt.Fprintf(w, "%q%d", n.Value, len(n.Content))
		for _, item := range n.Content {
			p.digest(w, item)
		}
	}
}
