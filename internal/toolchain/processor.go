package toolchain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/cpu"
)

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
