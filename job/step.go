package job

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	kf "github.com/kernflow/kernflow"
)

// step is what the file says of a step.
type step interface {
	op(b *binder) kf.Op
}

type (
	runStep struct {
		line                  int
		kernel                *kernel
		args                  []argument
		over, blocks, threads []*formula
		shared                *formula
	}
	copyStep struct{ from, to view }
	fillStep struct {
		target view
		value  *formula
	}
	repeatStep struct {
		count *formula
		body  []step
	}
	whileStep struct {
		flag  view
		limit *formula
		body  []step
	}
	ifStep struct {
		flag            view
		then, otherwise []step
	}
)

// view is a buffer, or its elements from lo up to hi, either of which may be nil.
type view struct {
	line   int
	buffer string
	lo, hi *formula
}

// argument is a number, the bytes of OpenCL local memory, or else a view.
type argument struct {
	number, local *formula
	view          view
}

var stepKinds = []string{"run", "copy", "fill", "repeat", "while", "if"}

func (p *parser) parseSteps(n *yaml.Node) (steps []step) {
	for _, item := range items(n) {
		if p.err == nil {
			steps = append(steps, p.parseStep(item))
		}
	}
	return steps
}

func (p *parser) parseStep(n *yaml.Node) step {
	entries := p.entries(n, "a step")
	for _, e := range entries {
		what := "a " + e.key.Value + " step"
		with := func(keys ...string) fields {
			f := p.fields(n, what, append([]string{e.key.Value}, keys...)...)
			p.need(n, what, f, keys...)
			return f
		}
		switch e.key.Value {
		case "run":
			return p.parseRun(n)
		case "copy":
			return &copyStep{p.view(e.value, "copy"), p.view(with("to")["to"], "to")}
		case "fill":
			return &fillStep{p.view(e.value, "fill"), p.formula(with("value")["value"], "value")}
		case "repeat":
			return &repeatStep{p.formula(e.value, "repeat"), p.parseSteps(with("steps")["steps"])}
		case "while":
			f := with("limit", "steps")
			return &whileStep{p.view(e.value, "while"), p.formula(f["limit"], "limit"), p.parseSteps(f["steps"])}
		case "if":
			f := p.fields(n, "an if step", "if", "then", "else")
			if f["else"] == nil {
				p.need(n, "an if step", f, "then")
			}
			return &ifStep{p.view(e.value, "if"), p.parseSteps(f["then"]), p.parseSteps(f["else"])}
		}
	}
	var keys []string
	for _, e := range entries {
		keys = append(keys, e.key.Value)
	}
	p.fail(n, "a step needs one of %s, and this one has the keys %.100q", strings.Join(stepKinds, ", "), keys)
	return nil
}

func (p *parser) parseRun(n *yaml.Node) step {
	f := p.fields(n, "a run step", "run", "args", "over", "blocks", "threads", "shared")
	name := p.scalar(f["run"], "run")
	s := &runStep{
		line: n.Line, kernel: p.kernels[name], shared: p.formula(f["shared"], "shared"),
		over: p.axes(f, "over"), blocks: p.axes(f, "blocks"), threads: p.axes(f, "threads"),
	}
	if s.kernel == nil {
		p.fail(f["run"], "%w", unknown("kernel", name, p.kernels))
		return nil
	}
	s.kernel.used = true
	switch {
	case s.kernel.programs == nil:
		p.refuse(name+" is a For kernel, so its step", f, "blocks", "threads", "shared")
	case s.over == nil && s.blocks == nil:
		p.fail(n, "%s is from a file, so its step needs over, or blocks and threads", name)
	case s.blocks != nil || s.shared != nil:
		p.need(n, "a step with blocks or shared", f, "threads")
	}
	if s.blocks != nil {
		p.refuse("a step with blocks", f, "over")
	}
	for _, item := range items(f["args"]) {
		s.args = append(s.args, p.parseArgument(item))
	}
	return s
}

func (p *parser) axes(f fields, key string) []*formula {
	axes := p.formulas(f[key], key)
	if axes != nil && (len(axes) == 0 || len(axes) > 3) {
		p.fail(f[key], "%s: want one to three sizes, got %d", key, len(axes))
	}
	return axes
}

func (p *parser) parseArgument(n *yaml.Node) argument {
	if n.Kind == yaml.MappingNode {
		f := p.fields(n, "an argument", "local")
		p.need(n, "an argument that is a mapping", f, "local")
		return argument{local: p.formula(f["local"], "local")}
	}
	if match := viewSyntax.FindStringSubmatch(n.Value); match != nil && p.names[match[1]] == bufferName {
		return argument{view: p.view(n, "args")}
	}
	return argument{number: p.formula(n, "args")}
}

var viewSyntax = regexp.MustCompile(`^(\w+)(?:\[([^:]*):([^:]*)\])?$`)

func (p *parser) view(n *yaml.Node, what string) view {
	if n == nil {
		return view{}
	}
	match := viewSyntax.FindStringSubmatch(p.scalar(n, what))
	if match == nil || p.names[match[1]] != bufferName {
		p.fail(n, "%s: want a buffer of the job, as x or x[lo:hi], got %s", what, describe(n))
		return view{}
	}
	bound := func(text string) *formula {
		if strings.TrimSpace(text) == "" {
			return nil
		}
		return p.formula(&yaml.Node{Kind: yaml.ScalarNode, Line: n.Line, Value: text}, what)
	}
	return view{n.Line, match[1], bound(match[2]), bound(match[3])}
}
