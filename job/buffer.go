package job

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kernflow/kernflow/internal/npy"
)

// buffer is what the file says of a buffer.
type buffer struct {
	name             string
	line             int
	load, save, like string
	element          *element
	shape            []*formula
	fill             *formula
	// channels and levels say how a PNG maps to values.
	channels *formula
	levels   []*formula
}

// layout is a buffer's type and shape. Formulas can read the exported fields.
type layout struct {
	Shape   []int `expr:"shape"`
	Width   int   `expr:"width"`
	Height  int   `expr:"height"`
	element *element
	count   int
}

func (p *parser) parseBuffers(entries []entry) {
	saved := map[string]string{}
	for _, e := range entries {
		b := p.parseBuffer(e)
		// Names that differ only in case are one file on some systems.
		file := strings.ToLower(b.save)
		if other := saved[file]; other != "" && file != "" {
			p.fail(e.key, "buffers %s and %s are both saved to %s", other, b.name, b.save)
		}
		saved[file] = b.name
		p.buffers[b.name] = b
		p.order = append(p.order, b)
	}
}

func (p *parser) parseBuffer(e entry) *buffer {
	what := "buffer " + e.key.Value
	f := p.fields(e.value, what, "load", "type", "shape", "like", "fill", "save", "channels", "range")
	b := &buffer{
		name: e.key.Value, line: e.key.Line,
		load: p.path(f["load"], "load"), save: p.path(f["save"], "save"),
		shape: p.formulas(f["shape"], "shape"), fill: p.formula(f["fill"], "fill"),
		channels: p.formula(f["channels"], "channels"), levels: p.formulas(f["range"], "range"),
	}
	if n := f["type"]; n != nil {
		name := p.scalar(n, "type")
		b.element = findElement(func(e *element) bool { return e.name == name })
		if b.element == nil {
			p.fail(n, "%s: unknown type %s: want one of %s", what, describe(n), elementNames())
		}
	}
	switch {
	case b.load != "":
		p.inputs[b.name] = b.load
		p.refuse(what+" is loaded, so it", f, "like", "fill")
	case f["like"] != nil:
		b.like = p.scalar(f["like"], "like")
		if !p.names[b.like] || p.vars[b.like] != nil {
			p.fail(f["like"], "like: %s is not a buffer of the job", describe(f["like"]))
		}
	default:
		p.need(e.key, what+" has no load or like, so it", f, "type", "shape")
	}
	if b.levels != nil && len(b.levels) != 2 {
		p.fail(f["range"], "range: want the values for black and for white, as in [0, 1]")
	}
	switch {
	case b.save == "":
	case !fs.ValidPath(b.save) || strings.Contains(b.save, ":"):
		p.fail(f["save"], "save: %s must be relative to the output folder, and stay inside it", b.save)
	case !isPNG(b.save) && !strings.EqualFold(path.Ext(b.save), ".npy"):
		p.fail(f["save"], "save: %s must end in .npy or .png", b.save)
	}
	return b
}

func (p *parser) path(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	}
	return cleanPath(p.scalar(n, what))
}

func isPNG(file string) bool { return strings.EqualFold(path.Ext(file), ".png") }

func (s *scope) layout(name string, line int) layout {
	l, _ := s.lookUp(name, line).(layout)
	return l
}

// layOut works out a buffer's type and shape, from its file's header if it has one.
func (s *scope) layOut(b *buffer) layout {
	var l layout
	if b.like != "" {
		l = s.layout(b.like, b.line)
	}
	if b.element != nil {
		l.element = b.element
	}
	if b.shape != nil {
		l.Shape = make([]int, len(b.shape))
		for i, f := range b.shape {
			l.Shape[i] = s.size(f)
		}
	}
	if b.load != "" && s.err == nil {
		l = s.inspect(b, l)
	}
	var err error
	if l.count, err = npy.Count(l.Shape); err != nil {
		s.fail(b.line, "buffer %s: %w", b.name, err)
	}
	l.Height, l.Width = 1, l.count
	if len(l.Shape) > 1 {
		l.Height, l.Width = l.Shape[0], l.Shape[1]
	}
	return l
}

// inspect returns the layout of a buffer's file, which must agree with what the job states.
func (s *scope) inspect(b *buffer, stated layout) layout {
	file := s.job.inputs[b.name]
	in, err := s.openInput(b)
	if err != nil {
		s.fail(b.line, "buffer %s: %s: %w", b.name, file, withoutPath(err))
		return stated
	}
	defer in.file.Close()
	if b.element != nil && in.element != b.element {
		s.fail(b.line, "buffer %s: %s holds %s, and the job says %s", b.name, file, in.element.name, b.element.name)
	} else if b.shape != nil && !slices.Equal(in.Shape, stated.Shape) {
		s.fail(b.line, "buffer %s: %s has the shape %v, and the job says %v", b.name, file, in.Shape, stated.Shape)
	}
	return in.layout
}

// checkOutput finds, before the job runs, what would keep a buffer from being saved.
func (s *scope) checkOutput(b *buffer, l layout) {
	var err error
	if isPNG(b.save) {
		s.levels(b, l.element)
		err = checkPicture(l)
	} else if b.save != "" && l.element.code == "" {
		err = errNoCode
	}
	if err != nil {
		s.fail(b.line, "buffer %s: cannot save %s: %w", b.name, b.save, err)
	}
}
