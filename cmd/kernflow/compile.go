package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/atomicfile"
)

func init() {
	register("compile", "Compile a kernel file, and show its diagnostics, signatures and registers.", &compileCmd{})
}

type compileCmd struct {
	reportFlags
	File    string   `arg:"" help:"A .cu, .hip or .cl file."`
	Target  string   `short:"t" required:"" placeholder:"TARGET" help:"A GPU such as sm_90 or gfx942, or for a .cl file a device such as opencl:0."`
	Define  []string `short:"D" sep:"none" placeholder:"NAME[=VALUE]" help:"Define a macro."`
	Include []string `short:"I" sep:"none" placeholder:"DIR" help:"Look for headers in a folder."`
	Flag    []string `sep:"none" placeholder:"NAME[=VALUE]" help:"Pass an option to the compiler, such as use_fast_math."`
	Kernel  []string `short:"k" sep:"none" placeholder:"NAME" help:"Include a template instance, such as 'reduce<float, 256>'."`
	Debug   bool     `help:"Compile for a debugger."`
	Out     string   `short:"o" placeholder:"FILE" help:"Write the cubin or code object."`
}

func (*compileCmd) Help() string {
	return `CUDA and HIP need their compiler, but no GPU. OpenCL needs the device, and reports only errors.

Examples:

  kernflow compile blur.cu --target sm_90 -D RADIUS=2
  kernflow compile reduce.cu -t sm_80 -k 'reduce<float, 256>' -o reduce.cubin
  kernflow compile blur.cl --target opencl -D RADIUS=2`
}

type compileReport struct {
	Target      string          `json:"target"`
	Compiler    string          `json:"compiler,omitempty"`
	Kernels     []kf.Signature  `json:"kernels"`
	Globals     []kf.GlobalInfo `json:"globals"`
	Diagnostics []kf.Diagnostic `json:"diagnostics"`
}

func (c *compileCmd) report(b *kf.Binary) compileReport {
	r := compileReport{c.Target, b.Compiler, orEmpty(b.Kernels), orEmpty(b.Globals), orEmpty(b.Warnings)}
	for i, k := range r.Kernels {
		r.Kernels[i].Params = orEmpty(k.Params)
	}
	return r
}

func (c *compileCmd) Run(ctx context.Context, out *console) error {
	program, err := c.program()
	if err != nil {
		return err
	}
	binary, err := c.compile(ctx, program)
	if failure, ok := errors.AsType[*kf.CompileError](err); ok {
		out.say("%s", strings.TrimSpace(failure.Log))
		report := c.report(&kf.Binary{Warnings: failure.Diagnostics})
		reportErr := out.report(c.reportFlags, report, func(io.Writer) {})
		return errors.Join(fmt.Errorf("%s does not compile", c.File), reportErr)
	} else if err != nil {
		return err
	}
	for _, warning := range binary.Warnings {
		out.say("%s", warning)
	}
	if c.Out != "" {
		err := atomicfile.WriteFile(c.Out, func(w io.Writer) error {
			_, err := w.Write(binary.Code)
			return err
		})
		if err != nil {
			return err
		}
	}
	return out.report(c.reportFlags, c.report(binary), func(w io.Writer) {
		fmt.Fprintf(w, "%s compiles for %s with %s\n", c.File, c.Target, binary.Compiler)
		for _, k := range binary.Kernels {
			fmt.Fprintf(w, "%s\t%d registers\t%d bytes shared\n", k, k.Registers, k.SharedBytes)
		}
		for _, g := range binary.Globals {
			fmt.Fprintf(w, "%s\t%d bytes\n", g.Name, g.Bytes)
		}
	})
}

func (c *compileCmd) compile(ctx context.Context, program *kf.Program) (*kf.Binary, error) {
	if program.Language() != kf.OpenCL {
		return kf.Compile(ctx, program, c.Target, c.Kernel...)
	} else if !strings.HasPrefix(c.Target, "opencl") || c.Out != "" {
		return nil, badUsage("a .cl file is compiled by its device: use --target opencl or opencl:N, and no --out")
	}
	dev, err := kf.Open(ctx, c.Target)
	if err != nil {
		return nil, err
	}
	defer closeDevice(ctx, dev)
	items := []kf.Buildable{program}
	for _, name := range c.Kernel {
		items = append(items, program.Kernel(name))
	}
	return &kf.Binary{Compiler: dev.Info().Compiler}, dev.Build(items...).Wait(ctx)
}

// program reads the file from the nearest folder that holds it, the folders of
// headers and, for a relative path, the current folder.
func (c *compileCmd) program() (*kf.Program, error) {
	paths := append([]string{c.File}, c.Include...)
	root, err := filepath.Abs(".")
	if filepath.IsAbs(c.File) {
		root = filepath.Dir(c.File)
	}
	for i := 0; i < len(paths) && err == nil; i++ {
		paths[i], err = filepath.Abs(paths[i])
		for !filepath.IsLocal(relative(root, paths[i])) && root != filepath.Dir(root) {
			root = filepath.Dir(root)
		}
	}
	if err != nil {
		return nil, err
	}
	settings := c.settings()
	for _, dir := range paths[1:] {
		settings = append(settings, kf.Flag("I", relative(root, dir)))
	}
	return kf.LoadProgram(os.DirFS(root), relative(root, paths[0]), settings...)
}

// relative returns path from root, with slashes, or "" if there is no way there.
func relative(root, path string) string {
	path, _ = filepath.Rel(root, path)
	return filepath.ToSlash(path)
}

func (c *compileCmd) settings() (settings []kf.Setting) {
	for _, define := range c.Define {
		if name, value, ok := strings.Cut(define, "="); ok {
			settings = append(settings, kf.Define(name, value))
		} else {
			settings = append(settings, kf.Define(name, nil))
		}
	}
	for _, flag := range c.Flag {
		settings = append(settings, kf.Flag(flag))
	}
	if c.Debug {
		settings = append(settings, kf.Debug())
	}
	return settings
}
