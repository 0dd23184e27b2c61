package kernflow_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kernflow/kernflow/internal/testing/testenv"
)

var (
	fencedBlock   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan      = regexp.MustCompile("`[^`]*`")
	markdownLink  = regexp.MustCompile(`\]\(([^)\s]+)|\b(?:src|href)="([^"]+)"`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	packageClause = regexp.MustCompile(`(?m)^package main$`)
	commentMark   = regexp.MustCompile(`(?m)^// ?`)
	// A fragment may use names of the text around it, and return from its function.
	leftToContext = regexp.MustCompile(`^undefined: \w+$|return values|in return statement|missing function body`)
)

func manualPages(t *testing.T) []string {
	top, errTop := filepath.Glob("*.md")
	docs, errDocs := filepath.Glob("docs/*.md")
	if errTop != nil || errDocs != nil || len(docs) == 0 {
		t.Fatalf("no pages: %v, %v", errTop, errDocs)
	}
	return append(top, docs...)
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r", "")
}

// eachGoBlock runs a subtest for each block of Go that is a whole program, or for
// each that is not. A line directive makes errors point into the page.
func eachGoBlock(t *testing.T, whole bool, test func(t *testing.T, code string)) {
	for _, page := range manualPages(t) {
		text := readPage(t, page)
		for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
			code := text[at[4]:at[5]]
			if text[at[2]:at[3]] != "go" || packageClause.MatchString(code) != whole {
				continue
			}
			place := fmt.Sprintf("%s:%d", filepath.Base(page), strings.Count(text[:at[4]], "\n")+1)
			t.Run(place, func(t *testing.T) { test(t, "//line "+place+"\n"+code) })
		}
	}
}

// A program that ends with an "Output:" comment, as an example does, is also run.
func TestDocsPrograms(t *testing.T) {
	testenv.NeedTier(t, testenv.Default)
	eachGoBlock(t, true, func(t *testing.T, code string) {
		dir := t.TempDir()
		source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "main.exe")
		if err := os.WriteFile(source, []byte(code), 0o666); err != nil {
			t.Fatal(err)
		}
		// Debugging information is half of the linker's work.
		goCommand(t, "build", "-ldflags=-s -w", "-o", program, source)
		_, want, stated := strings.Cut(code, "\n// Output:")
		if !stated {
			return
		}
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "KERNFLOW_DEVICE=cpu")
		got, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, got)
		}
		if diff := cmp.Diff(strings.TrimSpace(commentMark.ReplaceAllString(want, "")), strings.TrimSpace(string(got))); diff != "" {
			t.Errorf("output (-want +got):\n%s", diff)
		}
	})
}

// fragmentFile surrounds a fragment with the imports and names that the manual takes
// for granted. The fragment is statements, or else top-level declarations.
func fragmentFile(code string, statements bool) string {
	paths := map[string]string{"kf": modulePath}
	for _, name := range []string{"context", "errors", "fmt", "log", "os", "time"} {
		paths[name] = name
	}
	for _, name := range []string{"cluster", "job", "remote", "tune"} {
		if regexp.MustCompile(`\b` + name + `\.[A-Z]`).MatchString(code) {
			paths[name] = modulePath + "/" + name
		}
	}
	head := "package fragment\n"
	for name, path := range paths {
		if !strings.Contains(code, `"`+path+`"`) {
			head += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	if statements {
		return head + "func _(ctx context.Context, dev *kf.Device, g *kf.Graph, x, y *kf.Buffer[float32]) {{\n" + code + "}}"
	}
	return head + code
}

func TestDocsFragments(t *testing.T) {
	files := token.NewFileSet()
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(goCommand(t, "list", "-e", "-export", "-f", "{{.Export}}", path))
	})
	eachGoBlock(t, false, func(t *testing.T, code string) {
		file, err := parser.ParseFile(files, "", fragmentFile(code, true), 0)
		if err != nil {
			var asDeclarations error
			if file, asDeclarations = parser.ParseFile(files, "", fragmentFile(code, false), 0); asDeclarations != nil {
				t.Fatal(err)
			}
		}
		config := types.Config{Importer: packages, Error: func(err error) {
			if e, ok := errors.AsType[types.Error](err); !ok || !e.Soft && !leftToContext.MatchString(e.Msg) {
				t.Error(err)
			}
		}}
		_, _ = config.Check("fragment", files, []*ast.File{file}, nil)
	})
}

func anchorsOf(text string) (anchors []string) {
	for _, m := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return anchors
}

func TestDocsLinks(t *testing.T) {
	for _, page := range manualPages(t) {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(readPage(t, page), ""), "")
		for _, m := range markdownLink.FindAllStringSubmatch(prose, -1) {
			link, target := m[1]+m[2], page
			if strings.Contains(link, ":") {
				continue
			}
			path, anchor, _ := strings.Cut(link, "#")
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}
