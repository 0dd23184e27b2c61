package opencl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// signatures reads what only a program built from source can tell.
func (c compiler) signatures(p *op.Program, program uintptr, names []string) ([]op.Signature, programFacts, error) {
	sigs, facts := make([]op.Signature, len(names)), programFacts{}
	var unknown []string
	for i, name := range names {
		var err error
		if sigs[i], facts[name], err = c.declaration(program, name); err != nil {
			return nil, nil, err
		}
		for _, param := range sigs[i].Params {
			if param.Type == unresolved && !slices.Contains(unknown, param.CType) {
				unknown = append(unknown, param.CType)
			}
		}
	}
	types, err := c.resolve(p, unknown)
	if err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		if problem := layOut(&sigs[i], types); problem != "" {
			facts[name] = kernelFacts{Unsupported: problem}
		}
	}
	return sigs, facts, nil
}

// userName undoes PoCL's renaming of whatever shares its name with a built-in
// function, such as a kernel dot or a parameter step.
func userName(symbol string) string { return strings.TrimPrefix(symbol, "_cl_") }

// unresolved is the type of a parameter until the compiler has been asked about it.
var unresolved = op.Type{Class: op.Struct}

// declaration leaves typedefs and structs unresolved, and sets no offsets.
func (c compiler) declaration(program uintptr, name string) (op.Signature, kernelFacts, error) {
	sig, facts := op.Signature{Name: userName(name), Symbol: name}, kernelFacts{}
	kernel, err := c.createKernel(program, name)
	if err != nil {
		return sig, facts, err
	}
	defer cl.ReleaseKernel.Fast(kernel)
	sig.SharedBytes = value[int](ask(cl.GetKernelWorkGroupInfo, kernel, c.id, kernelLocalMemSize))
	for i := range int(value[uint32](ask(cl.GetKernelInfo, kernel, kernelNumArgs))) {
		info := func(what uintptr) query { return ask(cl.GetKernelArgInfo, kernel, uintptr(i), what) }
		space, s := answer[uint32](info(argAddressQualifier))
		if s != success {
			return sig, facts, c.check("clGetKernelArgInfo of "+name, s)
		}
		param, opaque := parameter(space, info)
		if opaque {
			facts.Unsupported = fmt.Sprintf("parameter %s is an image, sampler, pipe or queue (%s); pass a buffer",
				param.Name, param.CType)
		} else if space == argAddressConstant {
			facts.Constant = append(facts.Constant, i)
		}
		sig.Params = append(sig.Params, param)
	}
	return sig, facts, nil
}

// parameter describes an opaque object, such as an image, as a void pointer or a
// number, so that a launch gets as far as the error that explains it.
func parameter(space uint32, info func(what uintptr) query) (p op.Param, opaque bool) {
	p.Name = userName(info(argName).text())
	p.CType = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(info(argTypeName).text()), "*"))
	qualifiers, access := value[uint64](info(argTypeQualifier)), value[uint32](info(argAccessQualifier))
	if p.CType == "sampler_t" || p.CType == "queue_t" {
		p.Kind, p.Type = op.ScalarParam, op.Int32
		return p, true
	}
	isImage := argAccessReadOnly <= access && access <= argAccessReadWrite
	if isImage || qualifiers&argTypePipe != 0 {
		p.Kind = op.PointerParam
		return p, true
	}
	switch space {
	case argAddressGlobal, argAddressConstant:
		p.Kind = op.PointerParam
		p.Const = space == argAddressConstant || qualifiers&argTypeConst != 0
	case argAddressLocal:
		p.Kind = op.LocalParam
	default:
		p.Kind = op.ScalarParam
	}
	p.Type = unresolved
	if l, ok := builtinTypes[p.CType]; ok {
		p.Type, p.Component = l.whole, l.component
	}
	return p, false
}

// layOut fills in the remaining types and the offsets. It returns what keeps the
// kernel from being launched, if anything does.
func layOut(sig *op.Signature, types map[string]layout) (problem string) {
	for i := range sig.Params {
		p := &sig.Params[i]
		if p.Type == unresolved {
			p.Type, p.Component = types[p.CType].whole, types[p.CType].component
		}
		size := int32(8)
		if p.Kind == op.ScalarParam {
			size = p.Type.Size
		}
		if size == 0 {
			problem = fmt.Sprintf("the size of parameter %s (%s) is not known", p.Name, p.CType)
			continue
		}
		align := min(size&-size, 8)
		p.Offset = (sig.ParamBytes + align - 1) / align * align
		sig.ParamBytes = p.Offset + size
	}
	return problem
}
