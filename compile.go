package kernflow

import (
	"context"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
	"github.com/kernflow/kernflow/internal/toolchain/cache"
)

// Binary is a compiled program.
type Binary struct {
	// Target is as given to [Compile]. Compiler is a name and version.
	Target, Compiler string
	// Code is a cubin or an AMD code object. For a GPU that is newer than NVRTC it
	// is PTX, and a warning says so.
	Code []byte
	// Kernels has those that were asked for, and all others but templates.
	Kernels []Signature
	// Globals has the __constant__ and __device__ variables.
	Globals []GlobalInfo
	// Log is all that the compiler printed, and Warnings the same, parsed.
	Log      string
	Warnings []Diagnostic
}

// Signature describes a compiled kernel.
type Signature struct {
	// Name is what [Program.Kernel] takes; Symbol is the name in the code.
	Name   string  `json:"name"`
	Symbol string  `json:"symbol"`
	Params []Param `json:"params"`
	// Registers is per thread. SharedBytes is per block, less any dynamic shared
	// memory.
	Registers   int `json:"registers"`
	SharedBytes int `json:"shared_bytes"`
}

// Param describes a parameter of a kernel.
type Param struct {
	// Name is empty if the source does not show it plainly.
	Name string `json:"name"`
	// Pointer marks a parameter that takes memory, and Const one that only reads it.
	Pointer bool `json:"pointer"`
	Const   bool `json:"const"`
	// CType, Type and Size describe the value, or a pointer's elements: as the
	// source spells it, as Go does ("float32", "12-byte struct"), and in bytes.
	CType string `json:"ctype"`
	Type  string `json:"type"`
	Size  int    `json:"size"`
}

// GlobalInfo describes a variable of a program.
type GlobalInfo struct {
	// Name is what [Global] takes; Symbol is the name in the code.
	Name   string `json:"name"`
	Symbol string `json:"symbol"`
	Bytes  int64  `json:"bytes"`
	// Const marks a variable that kernels cannot write.
	Const bool `json:"const"`
}

// String returns the signature in C: "scale(float a, const float* x)".
func (s Signature) String() string {
	params := make([]string, len(s.Params))
	for i, p := range s.Params {
		params[i] = p.String()
	}
	return s.Name + "(" + strings.Join(params, ", ") + ")"
}

// String returns the parameter in C: "const float* x".
func (p Param) String() string {
	text := p.CType
	if p.Const {
		text = "const " + text
	}
	if p.Pointer {
		text += "*"
	}
	if p.Name != "" {
		text += " " + p.Name
	}
	return text
}

// Compile compiles a CUDA program for a target such as "sm_90", or a HIP program
// for one such as "gfx942". It needs the compiler, but no GPU. kernels names the
// template instances to include, and any other kernel that must be there.
//
// It uses the cache that [OpenCache] opens for "", which devices share. Bad source
// gives a [*CompileError], and a missing compiler [ErrUnsupported]. ctx ends the
// wait, not the compilation.
func Compile(ctx context.Context, p *Program, target string, kernels ...string) (*Binary, error) {
	if p.err != nil {
		return nil, p.Err()
	}
	compiler, err := toolchain.ForTarget(target)
	if err != nil {
		return nil, publicError(err)
	}
	builder := toolchain.NewBuilder(compiler, cache.Open(""), new(toolchain.Counts))
	b, err := builder.Await(ctx, p.program, slices.Clone(kernels))
	if err != nil {
		return nil, publicError(err)
	}
	binary := &Binary{Target: target, Compiler: compiler.Identity().Name, Code: b.Code, Log: b.Log}
	binary.Warnings = *op.Twin[[]Diagnostic](&b.Warnings)
	for _, s := range b.Kernels {
		binary.Kernels = append(binary.Kernels, describeKernel(s))
	}
	for _, g := range b.Globals {
		binary.Globals = append(binary.Globals, GlobalInfo{g.Name, g.Symbol, g.Bytes, g.Const})
	}
	return binary, nil
}

func describeKernel(s op.Signature) Signature {
	described := Signature{Name: s.Name, Symbol: s.Symbol, Registers: s.Registers, SharedBytes: s.SharedBytes}
	for _, p := range s.Params {
		described.Params = append(described.Params, Param{
			Name: p.Name, Pointer: p.Kind == op.PointerParam, Const: p.Const,
			CType: p.CType, Type: p.Type.String(), Size: int(p.Type.Size),
		})
	}
	return described
}
