package opencl

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// compiler is the one in the device's driver.
type compiler struct{ *device }

func (c compiler) Identity() toolchain.Identity { return c.identity }

func (c compiler) Compile(p *op.Program, kernels []string) (*toolchain.Binary, error) {
	if p.Language != op.OpenCL {
		return nil, fmt.Errorf("%w: %s runs OpenCL programs, not %v", op.ErrUnsupported, c.info.Spec, p.Language)
	}
	program, log, err := c.buildSource(p, "-cl-kernel-arg-info")
	if err != nil {
		return nil, err
	}
	b := &toolchain.Binary{Log: log, Warnings: toolchain.ParseLog(log)}
	if b.Code, b.Kernels, err = c.extract(p, program, kernels); err != nil {
		releaseProgram(program)
		return nil, err
	}
	c.fresh.put(b.Code, program)
	return b, nil
}

func (c compiler) buildSource(p *op.Program, option string) (program uintptr, log string, err error) {
	text, err := toolchain.Inline(p)
	if err != nil {
		return 0, "", err
	}
	options, err := toolchain.Options(p.Settings, toolchain.DialectOpenCL)
	if err != nil {
		return 0, "", err
	}
	line, defines := optionLine(options)
	program, s := c.fromSource(defines+text, strings.TrimSpace(option+" "+line))
	if program != 0 {
		log = followLineMarks(strings.TrimSpace(ask(cl.getBuildInfo, program, c.id, programBuildLog).text()), defines+text)
	}
	if s == success {
		return program, log, nil
	}
	releaseProgram(program)
	switch s {
	case buildFailure:
		return 0, "", &op.CompileError{Log: cmp.Or(log, s.String()), Diagnostics: toolchain.ParseLog(log)}
	case invalidBuildOptions:
		return 0, "", rejection(p, fmt.Sprintf("%s does not take the options %s: %s", c.identity.Name, line, cmp.Or(log, s.String())))
	default:
		return 0, "", c.check("clBuildProgram", s)
	}
}

// optionLine joins options. Drivers split the line at spaces and disagree about
// quotes, so a macro that is given as a flag comes back as source instead.
func optionLine(options []string) (line, defines string) {
	var kept []string
	for i := 0; i < len(options); i++ {
		option := options[i]
		if option == "-D" && i+1 < len(options) {
			i++
			option += options[i]
		}
		if macro, ok := strings.CutPrefix(option, "-D"); ok {
			name, text, hasText := strings.Cut(macro, "=")
			if !hasText {
				text = "1"
			}
			defines += fmt.Sprintf("#define %s %s\n", name, text)
			continue
		}
		if strings.ContainsAny(option, " \t") {
			option = strconv.Quote(option)
		}
		kept = append(kept, option)
	}
	return strings.Join(kept, " "), defines
}

// extract returns a built program's code and signatures.
func (c compiler) extract(p *op.Program, program uintptr, wanted []string) (encoded []byte, sigs []op.Signature, err error) {
	symbols := strings.FieldsFunc(ask(cl.getProgramInfo, program, programKernelNames).text(), func(r rune) bool { return r == ';' })
	slices.Sort(symbols)
	var names []string
	for _, symbol := range symbols {
		names = append(names, userName(symbol))
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return nil, nil, rejection(p, fmt.Sprintf("there is no kernel %q; the program has %s", name, cmp.Or(strings.Join(names, ", "), "none")))
		}
	}
	var result code
	if !p.Generated {
		result.Program = p
		if sigs, result.Kernels, err = c.signatures(p, program, symbols); err != nil {
			return nil, nil, err
		}
	}
	if len(names) > 0 {
		if result.Binary, err = c.binaryOf(program); err != nil {
			return nil, nil, err
		}
	}
	encoded, err = result.encode()
	return encoded, sigs, err
}

func rejection(p *op.Program, message string) error {
	return &op.CompileError{Log: message, Diagnostics: []op.Diagnostic{{File: p.Name, Severity: "error", Message: message}}}
}
