package kernflow_test

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/kernflow/kernflow"

// layers lists the module's folders from the top down. A package may import those
// of its own folder and of lower layers.
var layers = [][]string{
	{"cmd", "examples", "bench"},
	{"cluster", "tune"},
	{"internal/servertest"},
	{"job", "remote"},
	{"internal/client", "internal/worker"},
	{"internal/link"},
	{"internal/wire"},
	{"internal/conformance"},
	{"."},
	{"internal/dot"},
	{"internal/work"},
	{"internal/engine"},
	{"internal/local"},
	{"internal/cuda", "internal/opencl", "internal/cpu"},
	{"internal/driver"},
	{"internal/plan"},
	{"internal/codegen"},
	{"internal/compile"},
	{"internal/cache", "internal/dl", "internal/npy", "internal/staged"},
	{"internal/executor", "internal/hazard"},
	{"internal/ir"},
	{"internal/testenv"},
}

var testHelpers = []string{"internal/conformance", "internal/servertest", "internal/testenv"}

// plumbing lists the internal packages that programs may use all the same. They
// import nothing of the module, so they give no power over a device that users lack.
var plumbing = []string{"internal/staged"}

// goCommand runs the go command in the module's root, and returns what it prints.
func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

// folderOf returns the name that layers has for a package, or "" for another module's.
func folderOf(path string) string {
	rest, ours := strings.CutPrefix(path+"/", modulePath+"/")
	switch parts := strings.Split(rest, "/"); {
	case !ours:
		return ""
	case rest == "":
		return "."
	case parts[0] == "internal":
		return parts[0] + "/" + parts[1]
	default:
		return parts[0]
	}
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

// eachImport visits the module's imports of its own packages that a template of go
// list gives.
func eachImport(t *testing.T, template string, visit func(from, to string)) {
	for line := range strings.Lines(goCommand(t, "list", "-e", "-f", "{{.ImportPath}} "+template, "./...")) {
		paths := strings.Fields(line)
		for _, to := range paths[1:] {
			if folder := folderOf(to); folder != "" && folder != folderOf(paths[0]) {
				visit(paths[0], to)
			}
		}
	}
}

func TestImportsPointDown(t *testing.T) {
	eachImport(t, `{{join .Imports " "}}`, func(from, to string) {
		switch upper, lower := layerOf(folderOf(from)), layerOf(folderOf(to)); {
		case upper < 0 || lower < 0:
			t.Errorf("%s imports %s, and one of them is in no layer", from, to)
		case lower <= upper:
			t.Errorf("%s imports %s, which is not below it", from, to)
		case slices.Contains(testHelpers, folderOf(to)) && !slices.Contains(testHelpers, folderOf(from)):
			t.Errorf("%s imports %s, which is for tests", from, to)
		}
	})
}

func TestProgramsUsePublicPackages(t *testing.T) {
	eachImport(t, `{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`, func(from, to string) {
		allowed := !strings.Contains(to, "/internal/") || slices.Contains(slices.Concat(testHelpers, plumbing), folderOf(to))
		if layerOf(folderOf(from)) == 0 && !allowed {
			t.Errorf("%s imports %s, which users cannot", from, to)
		} else if slices.Contains(plumbing, folderOf(from)) {
			t.Errorf("%s imports %s, so it is more than plumbing", from, to)
		}
	})
}

func TestRootLinksNoNetworkLibrary(t *testing.T) {
	for path := range strings.FieldsSeq(goCommand(t, "list", "-deps", ".")) {
		if strings.HasPrefix(path, "google.golang.org/") || strings.HasPrefix(path, "github.com/nats-io/") {
			t.Errorf("the root package links %s", path)
		}
	}
}
