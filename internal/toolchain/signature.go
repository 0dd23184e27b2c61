package toolchain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// report is one line from include/probe.h.
type report struct {
	param op.Param
	align int32
}

// position is a kernel's place among the probed names, and a parameter's in it.
type position struct{ kernel, param int }

func parseReports(assembly string) map[position]report {
	reports := map[position]report{}
	for _, match := range regexp.MustCompile(`__kf_report((?: \w+){9});`).FindAllStringSubmatch(assembly, -1) {
		var n [9]int32
		for i, field := range strings.Fields(match[1]) {
			x, _ := strconv.ParseInt(field, 0, 32)
			n[i] = int32(x)
		}
		r := report{align: max(n[8], 1), param: op.Param{
			Kind:  op.ParamKind(n[2]),
			Const: n[3] != 0,
			Type:  op.Type{Class: op.Class(n[4]), Size: n[5]},
		}}
		if component := op.Class(n[6]); component != op.Struct {
			r.param.Component = op.Type{Class: component, Size: n[7]}
		}
		reports[position{int(n[0]), int(n[1])}] = r
	}
	return reports
}

// describe returns the binary with a signature for each probed kernel.
func (p *prober) describe(out output, o *object) (*Binary, error) {
	b := binaryOf(out)
	for _, g := range o.globals {
		// NVRTC gives even a plain constant a place in memory.
		if v := p.variables[g.Name]; v.placed || !v.constant || g.Const {
			g.Const = g.Const || v.constant
			b.Globals = append(b.Globals, g)
		}
	}
	reports := parseReports(cmp.Or(out.ptx, string(out.code)))
	byName := map[string][]definition{}
	for _, d := range p.functions {
		byName[d.name] = append(byName[d.name], d)
	}
	for i, name := range p.names {
		used := o.kernels[out.symbols[i]]
		if used == nil && i < p.required {
			return nil, p.unknown(name)
		}
		if used == nil {
			continue
		}
		sig := op.Signature{Name: name, Symbol: out.symbols[i], Registers: used.registers}
		sig.SharedBytes = max(0, used.sharedBytes-p.input.reservedShared)
		sig.Early = p.input.waits && waitsFirst(used.code)
		if !layOut(&sig, i, reports, used.offsets) {
			return nil, fmt.Errorf("%w: with these flags the compiler does not tell the parameters of %s",
				op.ErrUnsupported, name)
		}
		qualified, instance := demangle(sig.Symbol)
		nameParams(sig.Params, byName[qualified], instance)
		b.Kernels = append(b.Kernels, sig)
	}
	return b, nil
}

// layOut fills in the parameters, and reports whether all were reported. The
// binary's own offsets come first: a GPU aligns a parameter within its constant
// bank, where the arguments do not start at 0.
func layOut(sig *op.Signature, kernel int, reports map[position]report, offsets map[int]int32) bool {
	for i := 0; ; i++ {
		r, ok := reports[position{kernel, i}]
		if !ok || r.param.Kind == 0 {
			return ok
		}
		r.param.Offset, ok = offsets[i]
		if !ok {
			r.param.Offset = (sig.ParamBytes + r.align - 1) / r.align * r.align
		}
		sig.ParamBytes = r.param.Offset + r.param.Type.Size
		if r.param.Kind == op.PointerParam {
			sig.ParamBytes = r.param.Offset + 8
		}
		sig.Params = append(sig.Params, r.param)
	}
}

// nameParams takes from the source what all definitions that could be the
// kernel's agree on. An instance's types are spelled with the template's
// parameters there, so its numbers get their own names.
func nameParams(params []op.Param, candidates []definition, instance bool) {
	otherCount := func(d definition) bool { return len(d.params) != len(params) }
	candidates = slices.DeleteFunc(slices.Clone(candidates), otherCount)
	for i := range params {
		var agreed spelling
		for n, d := range candidates {
			if n == 0 {
				agreed = d.params[i]
			}
			if agreed.name != d.params[i].name {
				agreed.name = ""
			}
			plain := d.params[i].stars == 0 && params[i].Kind == op.ScalarParam || d.params[i].stars == 1
			instanceNumber := instance && params[i].Type.Class != op.Struct
			if agreed.ctype != d.params[i].ctype || !plain || instanceNumber {
				agreed.ctype = ""
			}
		}
		params[i].Name, params[i].CType = agreed.name, cmp.Or(agreed.ctype, cName(params[i].Type))
	}
}

var cNames = map[op.Type]string{op.Int32: "int", op.Float16: "__half", op.Float32: "float", op.Float64: "double"}

func cName(t op.Type) string {
	switch t.Class {
	case op.BFloat:
		return "__nv_bfloat16"
	case op.Int, op.Uint:
		return cmp.Or(cNames[t], t.String()+"_t")
	default:
		return cmp.Or(cNames[t], t.String())
	}
}
