package toolchain

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/kernflow/kernflow/internal/op"
)

// cc is the system's C compiler.
type cc struct {
	// command is the program and the arguments that $CC gives it.
	command []string
	id      Identity
}

// CC returns the compiler from C to a shared object for this machine's
// processor: $CC, else the first of cc, gcc and clang.
func CC() (Compiler, error) {
	command, err := findCC()
	if err != nil {
		return nil, err
	}
	var files, details []string
	for i, word := range command {
		// Behind a wrapper such as ccache, a later word is the compiler.
		isOption := i > 0 && strings.HasPrefix(word, "-")
		if path, err := exec.LookPath(word); err == nil && !isOption {
			files = append(files, path)
		} else {
			details = append(details, word)
		}
	}
	for _, name := range []string{"CPATH", "C_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "SDKROOT"} {
		if value := os.Getenv(name); value != "" {
			details = append(details, name+"="+value)
		}
	}
	return &cc{command, Identity{
		Name:   filepath.Base(realPath(command[0])),
		Detail: strings.Join(details, "; "),
		files:  installed(files...),
		Target: runtime.GOARCH + " " + processor(),
	}}, nil
}

func findCC() ([]string, error) {
	choices := [][]string{{"cc"}, {"gcc"}, {"clang"}}
	advice := "no C compiler (cc, gcc or clang) is on the PATH; install one, " +
		"such as Debian's gcc or Xcode's command line tools, or name one in $CC"
	if given := strings.TrimSpace(os.Getenv("CC")); given != "" {
		choices = [][]string{{given}, strings.Fields(given)}
		advice = fmt.Sprintf("the C compiler %q that $CC names is not there; install it, or unset $CC", given)
	}
	for _, command := range choices {
		if path, err := exec.LookPath(command[0]); err == nil {
			command[0], err = filepath.Abs(path)
			return command, err
		}
	}
	return nil, fmt.Errorf("%w: %s", op.ErrUnsupported, advice)
}

func (c *cc) Identity() Identity { return c.id }

func (c *cc) Compile(p *op.Program, _ []string) (*Binary, error) {
	source, options, err := Prepare(p, op.C, DialectHIP)
	if err != nil {
		return nil, err
	}
	// The compiler runs in an empty folder, where no stray header can be found.
	dir, err := os.MkdirTemp("", "kernflow-cc-")
	if err != nil {
		return nil, fmt.Errorf("kernflow: the C compiler needs a temporary folder: %w", err)
	}
	defer os.RemoveAll(dir)
	const output = "kernels.so"
	cmd := exec.Command(c.command[0], slices.Concat(c.command[1:],
		[]string{"-O3", nativeOption(), "-shared", "-fPIC", "-pipe"}, options,
		[]string{"-o", output, "-x", "c", "-", "-lm"})...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(source)
	cmd.Env = append(cmd.Environ(), "LC_ALL=C") // ParseLog reads English.
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() && len(out) > 0 {
		return nil, compileError(string(out))
	}
	if err != nil {
		return nil, fmt.Errorf("kernflow: running %s: %w", c.command[0], err)
	}
	code, err := os.ReadFile(filepath.Join(dir, output))
	if err != nil {
		return nil, fmt.Errorf("kernflow: %s made no library: %w", c.command[0], err)
	}
	return &Binary{Code: code, Log: string(out), Warnings: ParseLog(string(out))}, nil
}

func nativeOption() string {
	if runtime.GOARCH == "amd64" {
		return "-march=native"
	}
	return "-mcpu=native"
}

// processor tells apart processors for which the C compiler may write different
// code.
var processor = sync.OnceValue(func() string {
	features := fmt.Sprint(cpu.X86, cpu.ARM64)
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		// With no model to go by, code stays on the machine that made it.
		host, _ := os.Hostname()
		return host + " " + digest(features)
	}
	defer f.Close()
	return describeProcessor(f, features)
})

// describeProcessor reads only the first core's lines, and of those only the
// ones that do not change as it runs.
func describeProcessor(cpuinfo io.Reader, features string) string {
	lasting := []string{
		"vendor_id", "cpu family", "model", "model name", "flags",
		"CPU implementer", "CPU architecture", "CPU variant", "CPU part", "Features",
	}
	model := ""
	for lines := bufio.NewScanner(cpuinfo); lines.Scan() && lines.Text() != ""; {
		key, value, _ := strings.Cut(lines.Text(), ":")
		key = strings.TrimSpace(key)
		if slices.Contains(lasting, key) {
			features += value
		}
		if key == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	return cmp.Or(model, "processor") + " " + digest(features)
}
