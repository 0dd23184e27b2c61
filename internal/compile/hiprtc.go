package compile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/kernflow/kernflow/internal/ir"
)

var hipSearch = search{
	variables: []string{"ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"},
	roots:     []string{"/opt/rocm"},
	stem:      "libhiprtc.so",
	tool:      "hipcc",
}

type hiprtc struct {
	id   Identity
	load func() (*rtc, error)
}

// HIPRTC returns the compiler from HIP to a code object for a target such as
// "gfx942" or "gfx90a:xnack-".
func HIPRTC(target string) (Compiler, error) {
	if !regexp.MustCompile(`^gfx[0-9a-f]{3,4}(:[a-z]+[+-])*$`).MatchString(target) {
		return nil, fmt.Errorf("%w: %q is no HIP target, such as gfx942", ir.ErrUnsupported, target)
	}
	c, err := findHIPRTC()
	if err != nil {
		return nil, err
	}
	c.id.Target = target
	return &c, nil
}

var findHIPRTC = sync.OnceValues(func() (hiprtc, error) {
	for folder := range hipSearch.folders() {
		for _, major := range []int{7, 6} {
			library := filepath.Join(folder, "libhiprtc.so."+strconv.Itoa(major))
			if !exists(library) {
				continue
			}
			// The compiler itself is in comgr.
			files, _ := filepath.Glob(filepath.Join(folder, "libamd_comgr.so.?"))
			details := []string{fileIdentity(library)}
			for _, file := range files {
				details = append(details, fileIdentity(file))
			}
			return hiprtc{
				id: Identity{
					Name:   "hiprtc " + cmp.Or(versionAfter(realPath(library)), strconv.Itoa(major)),
					Detail: strings.Join(details, "; "),
				},
				load: sync.OnceValues(func() (*rtc, error) { return loadRTC("hiprtc", "Code", append(files, library)...) }),
			}, nil
		}
	}
	return hiprtc{}, fmt.Errorf("%w: found no hiprtc of ROCm 6 or 7; install ROCm or conda's hip-runtime-amd, "+
		"and set ROCM_PATH to its folder", ir.ErrUnsupported)
})

func (c *hiprtc) Identity() Identity { return c.id }

func (c *hiprtc) Compile(p *ir.Program, kernels []string) (*Binary, error) {
	source, given, err := prepare(p, ir.HIP, DialectHIP)
	if err != nil {
		return nil, err
	}
	lib, err := c.load()
	if err != nil {
		return nil, err
	}
	return build(lib, job{
		source: source,
		// hiprtc has the contents of these built in, but not their names.
		headers: map[string]string{"hip/hip_runtime.h": "\n", "hip/hip_fp16.h": "\n"},
		options: append([]string{"--offload-arch=" + c.id.Target}, given...),
	}, p.Generated, kernels)
}
