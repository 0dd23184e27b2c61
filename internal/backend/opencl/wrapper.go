package opencl

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

//go:embed *.cl.tmpl
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "*"))

// needsOffsets reports whether sub-buffers cannot express the arguments: one must
// have an aligned origin, and must not overlap another while either is written.
func needsOffsets(memory []driver.Memory, align int64) bool {
	for _, a := range memory {
		if a.Off == 0 || a.Len == 0 {
			continue
		}
		if a.Off%align != 0 {
			return true
		}
		for _, b := range memory {
			same := a.Off == b.Off && a.Len == b.Len
			overlap := a.Base == b.Base && max(a.Off, b.Off) < min(a.Off+a.Len, b.Off+b.Len)
			if overlap && !same && (a.Written || b.Written) {
				return true
			}
		}
	}
	return false
}

type wrapperParam struct {
	// Space is empty for a parameter passed by value.
	Space, Type string
	Offset      bool
}

// buildWrapper compiles a kernel that takes each pointer as a buffer and an offset,
// as generated kernels do, and calls f. Most programs never need one.
func (f *function) buildWrapper() error {
	params := make([]wrapperParam, len(f.sig.Params))
	for i, p := range f.sig.Params {
		switch {
		case slices.Contains(f.facts.Constant, i):
			params[i] = wrapperParam{Space: "__constant", Offset: true}
		case p.Kind == op.PointerParam:
			params[i] = wrapperParam{Space: "__global", Offset: true}
		case p.Kind == op.LocalParam:
			params[i].Space = "__local"
		}
		params[i].Type = p.CType
	}
	program, err := extend(f.module.source, "wrapper.cl.tmpl", struct {
		Name     string
		Required [3]uint64
		Params   []wrapperParam
	}{f.sig.Symbol, f.required, params})
	if err == nil {
		err = f.module.ctx.build(program, f.loadWrapper)
	}
	if err != nil {
		return fmt.Errorf("kernflow: kernel %s: build its variant for unaligned or overlapping views: %w",
			f.sig.Name, err)
	}
	return nil
}

func (f *function) loadWrapper(b *toolchain.Binary) error {
	m, err := f.module.ctx.Load(b)
	if err != nil {
		return err
	}
	sig := f.sig
	sig.Symbol, sig.Generated = "kernflow_wrapper", true
	wrapper, err := m.Function(&sig)
	if err != nil {
		m.Close()
		return err
	}
	f.wrapper = wrapper.(*function)
	f.wrapper.facts = f.facts
	return nil
}

// extend returns p with the kernel that a template makes after its source.
func extend(p *op.Program, name string, data any) (*op.Program, error) {
	var source strings.Builder
	source.WriteString(p.Source + "\n\n")
	err := templates.ExecuteTemplate(&source, name, data)
	return &op.Program{
		Language: p.Language, Name: p.Name, Source: source.String(),
		Headers: p.Headers, Settings: p.Settings, Generated: true,
	}, err
}
