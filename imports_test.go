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
	{"internal/testing/servertest"},
	{"job", "remote"},
	{"internal/testing/conformance"},
	{"."},
	{"internal/lower"},
	{"internal/schedule"},
	{"internal/device"},
	{"internal/testing/drivertest", "internal/testing/fakedevice", "internal/testing/faulty"},
	{"internal/backend"},
	{"internal/plan"},
	{"internal/compiler"},
	{"internal/toolchain"},
	{"internal/backend/dl"},
	{"internal/hazard"},
	{"internal/op"},
	{"internal/atomicfile", "internal/child", "internal/npy", "internal/pinning", "internal/recent"},
	{"internal/testing/testenv"},
}

func isTestHelper(folder string) bool { return strings.HasPrefix(folder, "internal/testing/") }

// plumbing lists the internal packages that programs may use all the same. They
// import nothing of the module, so they give no power over a device that users lack.
var plumbing = []string{"internal/atomicfile"}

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
	if path == modulePath {
		return "."
	}
	folder, ours := strings.CutPrefix(path, modulePath+"/")
	if !ours {
		return ""
	}
	for layerOf(folder) < 0 && strings.Contains(folder, "/") {
		folder = folder[:strings.LastIndex(folder, "/")]
	}
	return folder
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
		case isTestHelper(folderOf(to)) && !isTestHelper(folderOf(from)):
			t.Errorf("%s imports %s, which is for tests", from, to)
		}
	})
}

func TestProgramsUsePublicPackages(t *testing.T) {
	eachImport(t, `{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`, func(from, to string) {
		allowed := !strings.Contains(to, "/internal/") || isTestHelper(folderOf(to)) || slices.Contains(plumbing, folderOf(to))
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
