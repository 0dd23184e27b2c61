package toolchain

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kernflow/kernflow/internal/op"
)

// randomTree returns files that include each other under conditions, with every
// kind of guard, and that mark their lines. Only guarded files are included by
// later ones, so the recursion ends.
func randomTree(r *rand.Rand) files {
	const n = 6
	tree, kinds := files{}, make([]int, n)
	for i := 1; i < n; i++ {
		kinds[i] = r.IntN(5)
	}
	for i := range n {
		var b strings.Builder
		var block func(depth int)
		block = func(depth int) {
			for range 1 + r.IntN(4) {
				switch j := 1 + r.IntN(n-1); {
				case depth < 2 && r.IntN(3) == 0:
					fmt.Fprintf(&b, "#if %d /* a\ncomment */\n", r.IntN(2))
					block(depth + 1)
					b.WriteString("#else\n")
					block(depth + 1)
					b.WriteString("#endif\n")
				case j > i || kinds[j] > 0 && kinds[i] > 0:
					fmt.Fprintf(&b, " # include \\\n \"f%d.cu\" // why\n", j)
				}
				fmt.Fprintf(&b, "mark%d __LINE__\n", i)
			}
		}
		block(0)
		guard := func(macro string) string {
			return fmt.Sprintf("// licence\n#ifndef %s\n#define %[1]s\n%s#endif", macro, &b)
		}
		tree[fmt.Sprintf("f%d.cu", i)] = []string{
			b.String(), "#pragma once\n" + b.String(), guard(fmt.Sprint("G", i)), guard("SHARED"), "#pragma once\n" + guard(fmt.Sprint("G", i)),
		}[kinds[i]]
	}
	return tree
}

func TestInlineAgreesWithThePreprocessor(t *testing.T) {
	command := needCC(t).(*cc).command
	preprocess := func(dir, source string) []string {
		cmd := exec.Command(command[0], slices.Concat(command[1:], []string{"-E", "-P", "-x", "c", "-"})...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(source)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return strings.Fields(string(out))
	}
	seeds := uint64(40)
	if testing.Short() {
		seeds = 5
	}
	for seed := range seeds {
		tree, dir := randomTree(rand.New(rand.NewPCG(seed, 0))), t.TempDir()
		if err := os.CopyFS(dir, tree.fs()); err != nil {
			t.Fatal(err)
		}
		want, got := preprocess(dir, tree["f0.cu"]), preprocess(t.TempDir(), must(Inline(tree.load("f0.cu"))))
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d:\ngot  %s\nwant %s", seed, got, want)
		}
	}
}

func TestHeadersThatAreLoaded(t *testing.T) {
	p := files{
		"k/main.cu": `#include "a/b.h" // trailing
			#include <root.h>
			#include "in folder/x.h"
			#include "..\win\w.h"
			#include <vendor.h>
			#include CHOSEN
			#define OWN "own.h"
			#include OWN
			#if __has_include("optional.h")
			#endif
			/* #include "commented.h" */
			const char* s = R"(
			#include "quoted.h"
			)";
			#include <cuda_fp16.h>
			#include "../../outside.h"`,
		"k/a/b.h": `#include "c.h"`, "k/a/c.h": "", "k/c.h": "", "c.h": "", "root.h": "", "k/root.h": "",
		"k/in folder/x.h": "", "win/w.h": "", "third/vendor.h": "", "k/chosen.h": "", "k/own.h": "", "k/optional.h": "",
		"k/commented.h": "", "k/quoted.h": "", "pre.h": "", "outside.h": "",
	}.load("./k/main.cu", flag("I", "third"), define("CHOSEN", `"chosen.h"`), prelude(`#include "pre.h"`))
	want := []string{"k/a/b.h", "k/a/c.h", "k/chosen.h", "k/in folder/x.h", "k/optional.h", "k/own.h", "pre.h", "root.h", "third/vendor.h", "win/w.h"}
	if got := slices.Sorted(maps.Keys(p.Headers)); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const main, header = "#include \"h.h\"\n// é\nint a;\n", "#define B \\\n 1\n"
	want := files{"m.cl": main, "h.h": header}.load("m.cl").Key()
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, save := range map[string]func(string) string{
		"byte-order mark": func(s string) string { return "\ufeff" + s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"UTF-16":          func(s string) string { return must(utf16.String(s)) },
	} {
		if (files{"m.cl": save(main), "h.h": save(header)}).load("m.cl").Key() != want {
			t.Errorf("%s makes another program", name)
		}
	}
}

func TestErrorsHaveTheUsersPlace(t *testing.T) {
	tree := files{
		"my dir/m.cu":    "\ufeff#include \"in/a.h\"\r\n#if 0\r\n#include \"in/b.h\"\r\n#endif\r\n#ifdef MAIN\r\nint x = oops;\r\n#endif",
		"my dir/in/a.h":  "\ufeff#pragma once\r\n#include \"b.h\"",
		"my dir/in/b.h":  "\n\n#ifdef HEADER\nint y = oops;\n#endif // no newline, and a backslash \\",
		"my dir/other.h": "",
	}
	check := func(t *testing.T, c Compiler, language op.Language) {
		for want, s := range map[string]op.Setting{
			"my dir/m.cu:6": define("MAIN", "a\nb"), "my dir/in/b.h:4": define("HEADER", 1), "prelude:2": prelude("\nint z = oops;"),
		} {
			p := tree.load("my dir/m.cu", s)
			p.Language = language
			mentions(t, firstError(t, c, p).String(), want+": error", "oops")
		}
	}
	t.Run("C", func(t *testing.T) { check(t, needCC(t), op.C) })
	t.Run("HIP", func(t *testing.T) { check(t, needHIP(t), op.HIP) })
	t.Run("CUDA", func(t *testing.T) { eachNVRTC(t, func(t *testing.T, c *nvrtc) { check(t, c, op.CUDA) }) })
}

func TestWorkingDirectoryIsNotSearched(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("stray.h", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	const source = "#include \"stray.h\"\n"
	mentions(t, must(Inline(program(op.OpenCL, source))), `#error cannot find the header "stray.h"`)
	mentions(t, firstError(t, needCC(t), program(op.C, source)).Message, "stray.h")
	eachNVRTC(t, func(t *testing.T, c *nvrtc) {
		mentions(t, firstError(t, c, program(op.CUDA, source)).Message, "stray.h", "LoadProgram")
	})
}

// chain returns files that each include the next, copies times.
func chain(n, copies int, first string) files {
	tree := files{fmt.Sprintf("%d.cu", n): strings.Repeat("x", 1<<16)}
	for i := range n {
		tree[fmt.Sprintf("%d.cu", i)] = first + strings.Repeat(fmt.Sprintf("#include \"%d.cu\"\n", i+1), copies)
	}
	return tree
}

func TestLimits(t *testing.T) {
	skipIfShort(t)
	if text := must(Inline(chain(MaxIncludeDepth, 2, "#pragma once\n").load("0.cu"))); len(text) > 1<<18 {
		t.Errorf("guarded headers grew to %d bytes", len(text))
	}
	_, err := LoadProgram(chain(MaxIncludeDepth+1, 1, "").fs(), "0.cu", nil)
	fails(t, err, "deeper than the limit of 200")
	_, err = Inline(chain(40, 2, "").load("0.cu"))
	fails(t, err, "limit of 64 MiB")
	_, err = NewProgram(op.CUDA, strings.Repeat(" ", MaxSourceBytes+1), nil)
	fails(t, err, "limit of 64 MiB")
	mentions(t, must(Inline(files{"a.cu": `#include "a.cu"`}.load("a.cu"))), "includes itself")
}

func TestBadFiles(t *testing.T) {
	fsys := files{"a.cu": `#include "b.h"`, "b.h": "\x7fELF\x00", "a.txt": "", "d.cu/x": ""}.fs()
	for name, want := range map[string]string{"a.cu": "b.h: it has a NUL", "a.txt": ".cu, .cl or .hip", "/a.cu": "no leading /", "d.cu": "d.cu"} {
		_, err := LoadProgram(fsys, name, nil)
		fails(t, err, want)
	}
	if _, err := LoadProgram(fsys, "absent.cu", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want ErrNotExist", err)
	}
}

func FuzzIncludes(f *testing.F) {
	f.Add("#include \"h.h\"\n#if A\n#include <h.h>\n#else\n#endif", "#pragma once\n#include \"m.cl\"")
	f.Add("#define H \"h.h\"\n#include H\n#line 7 \"x\"\n#endif", "#ifndef G\n#define G\n/* open")
	f.Add("#if __has_include(<h.h>)\n#include \"\"\n#include <", "R\"x(\n#include \"h.h\"")
	f.Fuzz(func(t *testing.T, main, header string) {
		var joined strings.Builder
		for token := range tokens(main) {
			joined.WriteString(token.text)
		}
		if joined.String() != main {
			t.Fatalf("the tokens of %q spell %q", main, &joined)
		}
		p, err := LoadProgram(files{"m.cl": main, "h.h": header}.fs(), "m.cl", nil)
		if err != nil {
			return
		}
		if text, err := Inline(p); err == nil && !strings.Contains(p.Source, "#") && !strings.Contains(text, p.Source) {
			t.Errorf("%q became %q", p.Source, text)
		}
	})
}
