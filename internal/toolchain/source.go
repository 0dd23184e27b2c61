package toolchain

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kernflow/kernflow/internal/op"
)

// The limits of a program.
const (
	// MaxSourceBytes limits its files together, and its text once every include
	// is in place.
	MaxSourceBytes = 64 << 20
	// MaxIncludeDepth limits how deep includes nest.
	MaxIncludeDepth = 200
)

var (
	errTooLarge = fmt.Errorf("the program is larger than the limit of %d MiB", MaxSourceBytes>>20)
	errTooDeep  = fmt.Errorf("includes nest deeper than the limit of %d", MaxIncludeDepth)

	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	extensions = map[op.Language]string{op.CUDA: ".cu", op.OpenCL: ".cl", op.HIP: ".hip"}
)

// cleanText returns source as compilers want it: with no byte-order mark, and
// with newlines for line ends.
func cleanText(source string) (string, error) {
	if len(source) > MaxSourceBytes {
		return "", errTooLarge
	}
	source, _, err := transform.String(unicode.BOMOverride(transform.Nop), source)
	if err == nil && strings.Contains(source, "\x00") {
		err = errors.New("it has a NUL byte, so it is not text; save it as UTF-8")
	}
	return lineEnds.Replace(source), err
}

// NewProgram returns the program with one source text and checked settings.
func NewProgram(language op.Language, source string, settings []op.Setting) (*op.Program, error) {
	extension, ok := extensions[language]
	if !ok {
		return nil, fmt.Errorf("kernflow: a program is in CUDA, OpenCL or HIP, not in %v", language)
	}
	source, err := cleanText(source)
	if err != nil {
		return nil, fmt.Errorf("kernflow: the program's source: %w", err)
	}
	return &op.Program{Language: language, Name: "program" + extension, Source: source, Settings: settings}, nil
}

// LoadProgram reads the file at name and every file of fsys that it could
// include, under any condition. The settings are checked.
func LoadProgram(fsys fs.FS, name string, settings []op.Setting) (*op.Program, error) {
	p := &op.Program{Name: path.Clean(name), Settings: settings}
	for language, extension := range extensions {
		if strings.EqualFold(path.Ext(p.Name), extension) {
			p.Language = language
		}
	}
	if p.Language == 0 {
		return nil, fmt.Errorf("kernflow: %s: a program's name ends in .cu, .cl or .hip", name)
	}
	if !fs.ValidPath(p.Name) {
		return nil, fmt.Errorf("kernflow: %s: want a path inside the file system, with no leading / or ..: %w",
			name, fs.ErrInvalid)
	}
	l := loader{fsys: fsys, tree: newTree(p.Settings)}
	if err := l.loadAll(p); err != nil {
		return nil, fmt.Errorf("kernflow: loading %s: %w", name, err)
	}
	p.Source = l.files[p.Name].text
	p.Headers = map[string]string{}
	for name, f := range l.files {
		if name != p.Name {
			p.Headers[name] = f.text
		}
	}
	return p, nil
}

type loader struct {
	*tree
	fsys  fs.FS
	bytes int64
}

func (l *loader) loadAll(p *op.Program) error {
	if err := l.load(p.Name, 0); err != nil {
		return err
	}
	// A file that one round brings may define the macro that names another.
	for known := 0; known < len(l.files); {
		known = len(l.files)
		for _, f := range l.all() {
			if err := l.follow(f, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) load(name string, depth int) error {
	if l.files[name] != nil {
		return nil
	}
	text, err := l.read(name)
	if err != nil {
		return err
	}
	if depth > MaxIncludeDepth {
		return fmt.Errorf("%s: %w", name, errTooDeep)
	}
	return l.follow(l.add(name, text), depth)
}

// follow passes over an include that is not there: it may be the toolkit's, or
// under a false condition, and only the compiler can tell.
func (l *loader) follow(f *file, depth int) error {
	for _, d := range f.directives {
		for _, header := range l.headersOf(d) {
			for _, name := range l.candidates(f, header) {
				if l.files[name] == nil && !isFile(l.fsys, name) {
					continue
				}
				if err := l.load(name, depth+1); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// isFile is also true if it may not look, so that reading reports the cause.
func isFile(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission)
}

func (l *loader) read(name string) (string, error) {
	f, err := l.fsys.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var raw strings.Builder
	n, err := io.Copy(&raw, io.LimitReader(f, MaxSourceBytes-l.bytes+1))
	if err != nil {
		return "", err
	}
	l.bytes += n
	if l.bytes > MaxSourceBytes {
		return "", errTooLarge
	}
	text, err := cleanText(raw.String())
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
