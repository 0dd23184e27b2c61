package kernflow

import (
	"io/fs"
	"maps"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Language is the language of a [Program].
type Language = op.Language

// The languages. No device runs HIP; it is only for [Compile].
const (
	CUDA   = op.CUDA
	OpenCL = op.OpenCL
	HIP    = op.HIP
)

// The limits of a [Program].
const (
	// MaxSourceBytes limits its files together, and its text with every include
	// in place.
	MaxSourceBytes = toolchain.MaxSourceBytes
	// MaxIncludeDepth limits how deep its includes nest.
	MaxIncludeDepth = toolchain.MaxIncludeDepth
)

// Program is kernel source with its headers and settings. It is immutable and
// belongs to no device.
type Program struct {
	// ir is never nil, and holds what is known even if err is set.
	ir *op.Program
	// err is a bad setting or source. It is reported at first use.
	err error
}

// NewProgram returns a program with one source text. It may include the
// compiler's headers; for headers of your own, use [LoadProgram]. A bad setting
// is reported when the program is first used, and by [Program.Err].
func NewProgram(lang Language, source string, settings ...Setting) *Program {
	checked, err := checkSettings(settings)
	if err != nil {
		return &Program{&op.Program{Language: lang}, err}
	}
	p, err := toolchain.NewProgram(lang, source, checked)
	if err != nil {
		return &Program{&op.Program{Language: lang}, err}
	}
	return &Program{ir: p}
}

// LoadProgram reads a .cu, .cl or .hip file and all the files of fsys that it
// includes. It looks for a header beside the file that includes it with quotes,
// then in each folder of fsys that a Flag("I", folder) names, then at the root.
// Later changes to the files do not affect the program.
func LoadProgram(fsys fs.FS, path string, settings ...Setting) (*Program, error) {
	checked, err := checkSettings(settings)
	if err != nil {
		return nil, err
	}
	p, err := toolchain.LoadProgram(fsys, path, checked)
	if err != nil {
		return nil, err
	}
	return &Program{ir: p}, nil
}

// With returns a variant of p. The settings replace those of the same name, and
// preludes follow those of p. No file is read.
func (p *Program) With(settings ...Setting) *Program {
	if p.err != nil {
		return p
	}
	merged, err := checkSettings(settings)
	if err == nil {
		merged, err = toolchain.Override(p.ir.Settings, merged)
	}
	return &Program{&op.Program{
		Language: p.ir.Language, Name: p.ir.Name, Source: p.ir.Source, Headers: p.ir.Headers, Settings: merged,
	}, err}
}

// Err returns what is wrong with the program's settings or text, short of
// compiling it.
func (p *Program) Err() error { return p.err }

// Language returns the language of the source.
func (p *Program) Language() Language { return p.ir.Language }

// Name returns the path that the source was loaded from, or a name such as
// "program.cu".
func (p *Program) Name() string { return p.ir.Name }

// Source returns the text of the main file.
func (p *Program) Source() string { return p.ir.Source }

// Files returns the text of the main file and of each header, by path.
func (p *Program) Files() map[string]string {
	files := map[string]string{p.ir.Name: p.ir.Source}
	maps.Copy(files, p.ir.Headers)
	return files
}

// Settings returns the settings, without repeats and in canonical order.
func (p *Program) Settings() Settings {
	settings := make(Settings, len(p.ir.Settings))
	for i, s := range p.ir.Settings {
		settings[i] = settingOf(s)
	}
	return settings
}

// Hash returns a SHA-256 of the language, files and settings. It is the same on
// every machine.
func (p *Program) Hash() [32]byte { return p.ir.Key() }
