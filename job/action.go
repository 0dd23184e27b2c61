package job

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	kf "github.com/kernflow/kernflow"
)

// An action is one of the steps of a job file, parsed. It returns its op for the
// binder's values and buffers.
type action func(b *binder) kf.Op

// A launch is the action that runs a kernel.
type launch struct {
	line                  int
	kernel                *kernel
	args                  []argument
	over, blocks, threads []*formula
	shared                *formula
}

// view is a buffer, or its elements from lo up to hi, either of which may be nil.
type view struct {
	line   int
	buffer string
	lo, hi *formula
}

// An argument returns a number, OpenCL local memory or a buffer to pass to a kernel.
type argument func(b *binder) any

func (p *parser) parseActions(n *yaml.Node) (actions []action) {
	for _, item := range items(n) {
		if p.err == nil {
			actions = append(actions, p.parseAction(item))
		}
	}
	return actions
}

// parseAction takes the first key that names a kind of action for the action's kind.
func (p *parser) parseAction(n *yaml.Node) action {
	var keys []string
	for _, e := range p.entries(n, "a step") {
		kind := e.key.Value
		keys = append(keys, kind)
		// with returns the action's fields, which must be its kind and exactly these.
		with := func(others ...string) fields {
			f := p.fields(n, "a "+kind+" step", append([]string{kind}, others...)...)
			p.need(n, "a "+kind+" step", f, others...)
			return f
		}
		switch kind {
		case "run":
			return p.parseLaunch(n).bind
		case "copy":
			from := p.view(e.value, "copy")
			to := p.view(with("to")["to"], "to")
			return func(b *binder) kf.Op { return b.copy(to, from) }
		case "fill":
			target := p.view(e.value, "fill")
			value := p.formula(with("value")["value"], "value")
			return func(b *binder) kf.Op { return b.fill(target, value) }
		case "repeat":
			count := p.formula(e.value, "repeat")
			body := p.parseActions(with("steps")["steps"])
			return func(b *binder) kf.Op { return kf.Repeat(b.size(count), b.ops(body)...) }
		case "while":
			f := with("limit", "steps")
			flag := p.view(e.value, "while")
			limit := p.formula(f["limit"], "limit")
			body := p.parseActions(f["steps"])
			return func(b *binder) kf.Op { return kf.While(b.flag(flag), b.size(limit), b.ops(body)...) }
		case "if":
			f := p.fields(n, "an if step", "if", "then", "else")
			if f["else"] == nil {
				p.need(n, "an if step", f, "then")
			}
			flag := p.view(e.value, "if")
			then, otherwise := p.parseActions(f["then"]), p.parseActions(f["else"])
			return func(b *binder) kf.Op {
				return kf.If(b.flag(flag), kf.Group("", b.ops(then)...), kf.Group("", b.ops(otherwise)...))
			}
		}
	}
	p.fail(n, "a step needs one of run, copy, fill, repeat, while, if, and this one has the keys %.100q", keys)
	return nil
}

func (p *parser) parseLaunch(n *yaml.Node) *launch {
	f := p.fields(n, "a run step", "run", "args", "over", "blocks", "threads", "shared")
	name := p.scalar(f["run"], "run")
	s := &launch{
		line: n.Line, kernel: p.kernels[name], shared: p.formula(f["shared"], "shared"),
		over: p.axes(f, "over"), blocks: p.axes(f, "blocks"), threads: p.axes(f, "threads"),
	}
	if s.kernel == nil {
		p.fail(f["run"], "%w", unknown("kernel", name, p.kernels))
		return nil
	}
	if programs := s.kernel.programs; programs != nil {
		p.backends = slices.DeleteFunc(p.backends, func(b string) bool { return programs[b] == nil })
	}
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
		bytes := p.formula(f["local"], "local")
		return func(b *binder) any { return kf.Local[byte](b.size(bytes)) }
	}
	if match := viewSyntax.FindStringSubmatch(n.Value); match != nil && p.buffers[match[1]] != nil {
		v := p.view(n, "args")
		return func(b *binder) any { return b.buffer(v) }
	}
	number := p.formula(n, "args")
	return func(b *binder) any { return b.number(number) }
}

var viewSyntax = regexp.MustCompile(`^(\w+)(?:\[([^:]*):([^:]*)\])?$`)

func (p *parser) view(n *yaml.Node, what string) view {
	if n == nil {
		return view{}
	}
	match := viewSyntax.FindStringSubmatch(p.scalar(n, what))
	if match == nil || p.buffers[match[1]] == nil {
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
