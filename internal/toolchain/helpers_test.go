package toolchain

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func define(name string, value any) op.Setting {
	return op.Setting{Kind: op.DefineSetting, Name: name, Value: must(Literal(value))}
}

func flag(name string, value ...string) op.Setting {
	return op.Setting{Kind: op.FlagSetting, Name: name, Value: strings.Join(value, ""), Bare: value == nil}
}

func prelude(source string) op.Setting { return op.Setting{Kind: op.PreludeSetting, Value: source} }

func program(language op.Language, source string, settings ...op.Setting) *op.Program {
	return &op.Program{Language: language, Name: "main", Source: source, Settings: must(CheckSettings(settings))}
}

// files holds text by path.
type files map[string]string

func (f files) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func (f files) load(name string, settings ...op.Setting) *op.Program {
	return must(LoadProgram(f.fs(), name, must(CheckSettings(settings))))
}

func sample(name string, settings ...op.Setting) *op.Program {
	return must(LoadProgram(os.DirFS("testdata/cuda"), name, must(CheckSettings(settings))))
}

func needCC(t testing.TB) Compiler {
	t.Helper()
	c, err := CC()
	testenv.Need(t, "cpu", err)
	return c
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("compiles too much for -short")
	}
}

func needHIP(t *testing.T) Compiler {
	t.Helper()
	skipIfShort(t)
	c, err := HIPRTC("gfx942")
	testenv.Need(t, "hiprtc", err)
	return c
}

// toolkits holds one installation of each major version that is there.
var toolkits = sync.OnceValues(func() ([]*toolkit, error) {
	first, err := anyToolkit()
	if err != nil {
		return nil, err
	}
	if other, err := findToolkit(cudaSearch.folders(), 12+13-first.major); err == nil {
		return []*toolkit{first, other}, nil
	}
	return []*toolkit{first}, nil
})

// eachNVRTC runs a test on CUDA 12 and 13, as far as they are installed. To have
// both, name one in CUDA_PATH and the other in CUDA_HOME.
func eachNVRTC(t *testing.T, test func(t *testing.T, c *nvrtc)) {
	t.Helper()
	all, err := toolkits()
	testenv.Need(t, "nvrtc", err)
	for _, kit := range all {
		t.Run(kit.version, func(t *testing.T) { test(t, &nvrtc{kit, "sm_90", 90}) })
	}
}

func needHeaders(t *testing.T, c *nvrtc, names ...string) {
	t.Helper()
	for _, name := range names {
		if !slices.ContainsFunc(c.includes, func(folder string) bool { return exists(folder + "/" + name) }) {
			testenv.Need(t, "cuda-headers", errors.New("NVRTC has no "+name))
		}
	}
}

func compiled(t *testing.T, c Compiler, p *op.Program, kernels ...string) *Binary {
	t.Helper()
	b, err := c.Compile(p, kernels)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// firstError returns the first error in a program that must not compile.
func firstError(t *testing.T, c Compiler, p *op.Program, kernels ...string) op.Diagnostic {
	t.Helper()
	_, err := c.Compile(p, kernels)
	failure, ok := errors.AsType[*op.CompileError](err)
	if !ok {
		t.Fatalf("got %v, want a CompileError", err)
	}
	i := slices.IndexFunc(failure.Diagnostics, func(d op.Diagnostic) bool { return d.Severity == "error" })
	if i < 0 {
		t.Fatalf("no error was parsed from %s", failure.Log)
	}
	return failure.Diagnostics[i]
}

func signature(t *testing.T, b *Binary, name string) op.Signature {
	t.Helper()
	i := slices.IndexFunc(b.Kernels, func(s op.Signature) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("no kernel %s among %v", name, b.Kernels)
	}
	return b.Kernels[i]
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q does not mention %q", text, word)
		}
	}
}

func fails(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one about %q", words)
	}
	mentions(t, err.Error(), append(words, "kernflow: ")...)
}
