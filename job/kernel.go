package job

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	kf "github.com/kernflow/kernflow"
)

// kernel is what the file says of a kernel.
type kernel struct {
	name string
	line int
	// programs holds a kernel from files by back end, and entry is its name there.
	// It is nil for a For kernel, which has params and a body.
	programs     map[string]*kf.Program
	entry        string
	params, body string
	// fixed holds the settings that depend on no var, and defines the others.
	fixed   []kf.Setting
	defines map[string]*formula
}

func (p *parser) parseKernel(e entry) *kernel {
	what := "kernel " + e.key.Value
	f := p.fields(e.value, what, "params", "body", "file", "name", "root", "defines", "flags", "prelude")
	k := &kernel{name: e.key.Value, line: e.key.Line, defines: map[string]*formula{}}
	p.parseDefines(k, f["defines"])
	for _, n := range items(f["flags"]) {
		k.fixed = append(k.fixed, parseFlag(p.scalar(n, "flags")))
	}
	if f["prelude"] != nil {
		k.fixed = append(k.fixed, kf.Prelude(p.scalar(f["prelude"], "prelude")))
	}
	if len(items(f["file"])) == 0 {
		p.need(e.key, what+" has no file, so it", f, "params", "body")
		p.refuse(what+" has no file, so it", f, "name", "root")
		k.params, k.body = p.scalar(f["params"], "params"), p.scalar(f["body"], "body")
		return k
	}
	p.refuse(what+" has a file, so it", f, "params", "body")
	k.entry = cmp.Or(p.scalar(f["name"], "name"), k.name)
	k.programs = map[string]*kf.Program{}
	for _, n := range items(f["file"]) {
		p.loadProgram(k, n, p.path(f["root"], "root"))
	}
	return k
}

func (p *parser) parseDefines(k *kernel, n *yaml.Node) {
	if n != nil && n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			if p.vars[item.Value] == nil {
				p.fail(item, "defines: %w", unknown("var", item.Value, p.vars))
			}
			k.defines[item.Value] = p.formula(item, "defines")
		}
		return
	}
	for _, e := range p.entries(n, "defines") {
		name := e.key.Value
		if isNull(e.value) {
			k.fixed = append(k.fixed, kf.Define(name, nil))
			continue
		}
		f := p.names.formulaOrText(p.scalar(e.value, "define "+name), e.value.Line)
		if len(f.uses) > 0 {
			k.defines[name] = f
		} else {
			k.fixed = append(k.fixed, kf.Define(name, cmp.Or[any](f.constant, f.text)))
		}
	}
}

// parseFlag reads "-name", "-name=value", "-name value" or "-Ifolder".
func parseFlag(text string) kf.Setting {
	if folder, ok := strings.CutPrefix(text, "-I"); ok {
		return kf.Flag("I", strings.TrimSpace(folder))
	} else if name, value, ok := strings.Cut(text, " "); ok {
		return kf.Flag(name, strings.TrimSpace(value))
	}
	return kf.Flag(text)
}

var backendOf = map[kf.Language]string{kf.CUDA: "cuda", kf.OpenCL: "opencl"}

// loadProgram reads a kernel file, whose headers are all under root.
func (p *parser) loadProgram(k *kernel, n *yaml.Node, root string) {
	file := p.path(n, "file")
	if p.err != nil {
		return
	}
	if !fs.ValidPath(file) {
		root, file = path.Join(root, path.Dir(file)), path.Base(file)
	}
	program, err := kf.LoadProgram(folder{p.open, root}, file, k.fixed...)
	if err != nil {
		p.fail(n, "kernel %s: %s: %w", k.name, n.Value, withoutPath(err))
		return
	}
	backend := backendOf[program.Language()]
	if backend == "" || k.programs[backend] != nil {
		p.fail(n, "kernel %s: file: want a .cu file, a .cl file, or one of each", k.name)
	}
	k.programs[backend] = program
	for name, text := range program.Files() {
		p.sources[path.Join(root, name)] = text
	}
}

// folder is the files under root.
type folder struct {
	open Opener
	root string
}

func (f folder) Open(name string) (fs.File, error) { return f.open(path.Join(f.root, name)) }

// boundKernel is a kernel with its vars' values, for one back end. It has either
// portable, or program and native.
type boundKernel struct {
	portable *kf.ForKernel
	program  *kf.Program
	native   *kf.Kernel
}

// bind takes any of a kernel's files if backend is "".
func (s *scope) bind(k *kernel, backend string) boundKernel {
	var defines []kf.Setting
	for name, f := range k.defines {
		value := s.value(f)
		if _, isText := value.(string); !isText {
			value = s.number(f)
		}
		defines = append(defines, kf.Define(name, value))
	}
	if k.programs == nil {
		return boundKernel{portable: kf.For(k.name, k.params, k.body, slices.Concat(k.fixed, defines)...)}
	}
	backends := sortedKeys(k.programs)
	program := k.programs[cmp.Or(backend, backends[0])]
	if program == nil {
		s.fail(k.line, "%w: kernel %s runs on %s, and the device is %s",
			kf.ErrUnsupported, k.name, strings.Join(backends, " or "), backend)
		return boundKernel{}
	}
	if defines != nil {
		program = program.With(defines...)
	}
	if err := program.Err(); err != nil {
		s.fail(k.line, "kernel %s: %w", k.name, err)
	}
	return boundKernel{program: program, native: program.Kernel(k.entry)}
}
