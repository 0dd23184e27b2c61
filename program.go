package kernflow

import (
	"io/fs"
	"maps"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Language is the language of a [Program].
type Language uint8

// The languages. No device runs HIP; it is only for [Compile].
const (
	CUDA   = Language(op.CUDA)
	OpenCL = Language(op.OpenCL)
	HIP    = Language(op.HIP)
)

// String returns the language's usual name.
func (l Language) String() string { return op.Language(l).String() }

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
	// program is never nil, and holds what is known even if err is set.
	program *op.Program
	// err is a bad setting or source. It is reported at first use.
	err error
}

// NewProgram returns a program with one source text. It may include the
// compiler's headers; for headers of your own, use [LoadProgram]. A bad setting
// is reported when the program is first used, and by [Program.Err].
func NewProgram(lang Language, source string, settings ...Setting) *Program {
	checked, err := checkSettings(settings)
	var p *op.Program
	if err == nil {
		p, err = toolchain.NewProgram(op.Language(lang), source, checked)
	}
	if err != nil {
		p = &op.Program{Language: op.Language(lang)}
	}
	return &Program{p, err}
}

// LoadProgram reads a .cu, .cl or .hip file and all the files of fsys that it
// includes. It looks for a header beside the file that includes it with quotes,
// then in each folder of fsys that a Flag("I", folder) names, then at the root.
// Later changes to the files do not affect the program.
func LoadProgram(fsys fs.FS, path string, settings ...Setting) (*Program, error) {
	checked, err := checkSettings(settings)
	if err != nil {
		return nil, publicError(err)
	}
	p, err := toolchain.LoadProgram(fsys, path, checked)
	if err != nil {
		return nil, publicError(err)
	}
	return &Program{program: p}, nil
}

// With returns a variant of p. The settings replace those of the same name, and
// preludes follow those of p. No file is read.
func (p *Program) With(settings ...Setting) *Program {
	if p.err != nil {
		return p
	}
	merged, err := checkSettings(settings)
	if err == nil {
		merged, err = toolchain.Override(p.program.Settings, merged)
	}
	return &Program{&op.Program{
		Language: p.program.Language, Name: p.program.Name, Source: p.program.Source,
		Headers: p.program.Headers, Settings: merged,
	}, err}
}

// Err returns what is wrong with the program's settings or text, short of
// compiling it.
func (p *Program) Err() error { return publicError(p.err) }

// Language returns the language of the source.
func (p *Program) Language() Language { return Language(p.program.Language) }

// Name returns the path that the source was loaded from, or a name such as
// "program.cu".
func (p *Program) Name() string { return p.program.Name }

// Source returns the text of the main file.
func (p *Program) Source() string { return p.program.Source }

// Files returns the text of the main file and of each header, by path.
func (p *Program) Files() map[string]string {
	files := map[string]string{p.program.Name: p.program.Source}
	maps.Copy(files, p.program.Headers)
	return files
}

// Settings returns the settings, without repeats and in canonical order.
func (p *Program) Settings() Settings {
	settings := make(Settings, len(p.program.Settings))
	for i, s := range p.program.Settings {
		settings[i] = settingOf(s)
	}
	return settings
}

// Hash returns a SHA-256 of the language, files and settings. It is the same on
// every machine.
func (p *Program) Hash() [32]byte { return p.program.Key() }
