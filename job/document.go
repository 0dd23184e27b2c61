package job

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// document is what a job file says.
type document struct {
	file, text string
	names      names
	vars       map[string]*formula
	buffers    map[string]*buffer
	order      []*buffer
	kernels    map[string]*kernel
	// sources has the text of the kernels' files and headers.
	sources      map[string]string
	setup, steps []action
	tuning       tuning
	// checksum covers all but the vars and the space to search.
	checksum [sha256.Size]byte
}

func parse(file string, text []byte, open Opener) (*document, error) {
	p := &parser{open: open, document: &document{
		file: file, text: string(text), names: names{}, sources: map[string]string{},
		vars: map[string]*formula{}, buffers: map[string]*buffer{}, kernels: map[string]*kernel{},
	}}
	root, err := p.decode(text)
	if err != nil {
		return nil, err
	}
	p.checkVersion(root)
	top := p.fields(root, "the job", "version", "kernels", "vars", "buffers", "setup", "steps", "tune")
	vars, buffers := p.entries(top["vars"], "vars"), p.entries(top["buffers"], "buffers")
	p.declare(vars, varName)
	p.declare(buffers, bufferName)
	for _, e := range vars {
		p.vars[e.key.Value] = p.names.formulaOrText(p.scalar(e.value, "var "+e.key.Value), e.value.Line)
	}
	p.parseBuffers(buffers)
	for _, e := range p.entries(top["kernels"], "kernels") {
		p.kernels[e.key.Value] = p.parseKernel(e)
	}
	p.setup, p.steps = p.parseActions(top["setup"]), p.parseActions(top["steps"])
	tune := p.parseTuning(top["tune"])
	if len(p.steps) == 0 && len(buffers) == 0 {
		p.fail(root, "the job has no steps and no buffers")
	}
	if p.err != nil {
		return nil, p.err
	}
	p.sum(top["kernels"], top["buffers"], top["setup"], top["steps"], tune["reference"], tune["tolerance"])
	return p.document, nil
}

// checkVersion comes before all else, since a newer format may have any keys.
func (p *parser) checkVersion(root *yaml.Node) {
	for _, e := range p.entries(root, "the job") {
		if e.key.Value != "version" {
			continue
		}
		if v, err := strconv.Atoi(e.value.Value); err != nil || v < 1 {
			p.fail(e.value, "version: want a whole number from 1, got %s", describe(e.value))
		} else if v > Version {
			p.fail(e.value, "the job has format version %d, and this kernflow reads up to %d: install a newer one",
				v, Version)
		}
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (p *parser) declare(entries []entry, kind nameKind) {
	for _, e := range entries {
		name := e.key.Value
		if !identifier.MatchString(name) || name == "true" || name == "false" {
			p.fail(e.key, "%s cannot be a name: use letters, digits and _, and start with a letter", describe(e.key))
		} else if p.names[name] != 0 {
			p.fail(e.key, "%s is both a var and a buffer", name)
		}
		p.names[name] = kind
	}
}

func (p *parser) sum(parts ...*yaml.Node) {
	h := sha256.New()
	for _, n := range parts {
		p.digest(h, n)
	}
	for _, name := range sortedKeys(p.kernels) {
		programs := p.kernels[name].programs
		for _, backend := range sortedKeys(programs) {
			files := programs[backend].Files()
			for _, file := range sortedKeys(files) {
				fmt.Fprintf(h, "%q%q", file, files[file])
			}
		}
	}
	h.Sum(p.checksum[:0])
}
