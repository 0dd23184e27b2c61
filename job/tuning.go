package job

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	kf "github.com/kernflow/kernflow"
)

// tuning is the file's tune section.
type tuning struct {
	space     []Parameter
	where     []*formula
	reference []action
	tolerance float64
}

// Parameter is a var to tune, with the values to try as [Job.Set] takes them.
type Parameter struct {
	Name   string
	Values []string
}

func (p *parser) parseTuning(n *yaml.Node) fields {
	f := p.fields(n, "tune", "space", "where", "reference", "tolerance")
	for _, e := range p.entries(f["space"], "space") {
		p.tuning.space = append(p.tuning.space, p.parseParameter(e))
	}
	if !isNull(n) && p.tuning.space == nil {
		p.fail(n, "tune needs a space with at least one var")
	}
	for _, item := range items(f["where"]) {
		p.tuning.where = append(p.tuning.where, p.formula(item, "where"))
	}
	p.tuning.reference = p.parseActions(f["reference"])
	p.tuning.tolerance = -1 // It is not stated.
	if t := f["tolerance"]; t != nil {
		x, err := toFloat(literal(t.Value))
		p.tuning.tolerance = x
		if err != nil || !(x >= 0) {
			p.fail(t, "tolerance: want a number from 0, got %s", describe(t))
		}
	}
	return f
}

func (p *parser) parseParameter(e entry) Parameter {
	param := Parameter{Name: e.key.Value}
	seen := map[string]bool{}
	if p.vars[param.Name] == nil {
		p.fail(e.key, "space: give %s a default under vars", param.Name)
		return param
	}
	for _, item := range items(e.value) {
		f := p.names.formulaOrText(p.scalar(item, "space"), item.Line)
		if seen[f.text] {
			p.fail(item, "space: %s has the value %s twice", param.Name, f.text)
		} else if f.text == "" || f.isText() && !p.vars[param.Name].isText() {
			p.fail(item, "space: %s cannot take the value %q", param.Name, f.text)
		}
		seen[f.text] = true
		param.Values = append(param.Values, f.text)
	}
	if param.Values == nil {
		p.fail(e.key, "space: %s has no values", param.Name)
	}
	return param
}

// Parameters returns the vars to tune, or nil if the job has no tune section.
func (j *Job) Parameters() []Parameter {
	params := slices.Clone(j.tuning.space)
	for i := range params {
		params[i].Values = slices.Clone(params[i].Values)
	}
	return params
}

// Var returns a var as it was written, and whether [Job.Set] gave it that value.
func (j *Job) Var(name string) (text string, isSet bool) {
	if f := j.variable(name); f != nil {
		text = f.text
	}
	return text, j.set[name] != nil
}

// Allowed reports whether the vars meet every condition of the tune section.
func (j *Job) Allowed() (bool, error) {
	s := j.newScope()
	for _, f := range j.tuning.where {
		met, isBool := s.value(f).(bool)
		if !isBool {
			s.fail(f.line, "where: %s is neither true nor false", f.text)
		}
		if !met || s.err != nil {
			return false, s.err
		}
	}
	return true, nil
}

// Tolerance returns the relative error that tuning allows, if the job states one.
func (j *Job) Tolerance() (tolerance float64, stated bool) {
	return j.tuning.tolerance, j.tuning.tolerance >= 0
}

// Fingerprint identifies the problem that tuning solves. It covers the kernels'
// source, the steps, the types and shapes of the inputs and the vars that are not
// tuned, but not comments, the data or the values to try. It covers the defaults of
// tuned vars only if they are the reference, by which stored trials were judged.
func (j *Job) Fingerprint() (string, error) {
	s := j.newScope()
	h := sha256.New()
	h.Write(j.checksum[:])
	for _, name := range sortedKeys(j.vars) {
		f := j.variable(name)
		text := f.text
		tuned := slices.ContainsFunc(j.tuning.space, func(p Parameter) bool { return p.Name == name })
		if tuned && j.tuning.reference != nil {
			text = ""
		} else if f.uses == nil {
			// 1024, 0x400 and 2**10 are one size.
			if n, ok := s.value(f).(int); ok {
				text = strconv.Itoa(n)
			}
		}
		fmt.Fprintf(h, "%s=%q\n", name, text)
	}
	for _, name := range sortedKeys(j.inputs) {
		l := s.layout(name, 0)
		if s.err != nil {
			return "", s.err
		}
		fmt.Fprintln(h, name, l.element.name, l.Shape)
	}
	return hex.EncodeToString(h.Sum(nil)), s.err
}

// Reset returns the op that makes the buffers ready for [Instance.Steps], however
// often they have been used. It runs the job's setup on the data of loaded, an
// instance of the same job that has been loaded and not run.
func (in *Instance) Reset(loaded *Instance) kf.Op {
	var ops []kf.Op
	for _, b := range in.job.order {
		if b.load != "" {
			ops = append(ops, in.memory[b.name].copyFrom(loaded.memory[b.name]))
		} else {
			ops = append(ops, in.firstFill(b))
		}
	}
	return kf.Group("reset", append(ops, in.setup...)...)
}

// Steps returns the job's steps without its setup: the work that tuning times.
func (in *Instance) Steps() kf.Op { return kf.Group("", in.steps...) }

// Reference returns the steps that give the right outputs: those of the tune
// section, or else the job's own.
func (in *Instance) Reference() (kf.Op, error) {
	if in.job.tuning.reference == nil {
		return in.Steps(), nil
	}
	return kf.Group("reference", in.ops(in.job.tuning.reference)...), in.err
}
