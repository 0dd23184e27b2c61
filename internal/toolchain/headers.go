package toolchain

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

// implicitHeader is the name under which NVRTC finds include/implicit.h.
const implicitHeader = "kernflow/implicit.h"

//go:embed include
var includes embed.FS

func embedded(name string) string {
	text, err := includes.ReadFile("include/" + name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

// ownHeaders stands for the embedded headers in an Identity.
var ownHeaders = sync.OnceValue(func() string {
	var all strings.Builder
	entries, _ := includes.ReadDir("include")
	for _, entry := range entries {
		all.WriteString(embedded(entry.Name()))
	}
	return "kernflow's headers " + digest(all.String())
})

// standardHeaders returns, by name, the headers of C and C++ that compilers at
// run time lack.
func standardHeaders() map[string]string {
	headers := map[string]string{"algorithm": embedded("algorithm")}
	for file, aliases := range map[string]string{
		"float.h":  "cfloat",
		"limits.h": "climits",
		"math.h":   "cmath",
		"stdint.h": "cstdint inttypes.h cinttypes",
		"stddef.h": "cstddef stdio.h cstdio stdlib.h cstdlib string.h cstring assert.h cassert time.h ctime stdbool.h",
	} {
		headers[file] = embedded(file)
		for alias := range strings.FieldsSeq(aliases) {
			headers[alias] = "#include <" + file + ">\n"
		}
	}
	return headers
}

// nvrtcHeaders adds those that libcu++ stands in for, and those whose contents
// are built in.
var nvrtcHeaders = sync.OnceValue(func() map[string]string {
	headers := standardHeaders()
	headers[implicitHeader] = embedded("implicit.h")
	headers["initializer_list"], headers["new"] = "\n", "\n"
	const inLibcu = "array atomic bit complex concepts functional limits optional ratio span tuple type_traits utility"
	for name := range strings.FieldsSeq(inLibcu) {
		headers[name] = fmt.Sprintf("#include <cuda/std/%s>\nnamespace std { using namespace ::cuda::std; }\n", name)
	}
	return headers
})

// hipHeaders adds those whose contents are built in.
var hipHeaders = sync.OnceValue(func() map[string]string {
	headers := standardHeaders()
	headers["hip/hip_runtime.h"], headers["hip/hip_fp16.h"] = "\n", "\n"
	return headers
})

// needsImplicit reports whether the errors are about a name that nvcc would have
// declared.
func needsImplicit(diagnostics []op.Diagnostic) bool {
	implicit := regexp.MustCompile(`identifier "(INFINITY|NAN|HUGE_VALF?|M_\w+|CHAR_BIT|[A-Z]+_(MIN|MAX)|` +
		`offsetof|uint|ushort|ulong)" is undefined|namespace "std" has no member`)
	return slices.ContainsFunc(diagnostics, func(d op.Diagnostic) bool { return implicit.MatchString(d.Message) })
}

// adviseOnHeaders adds, to an error about a missing header, where it comes from.
func adviseOnHeaders(diagnostics []op.Diagnostic) {
	missing := regexp.MustCompile(`(?:cannot|could not) open source file "([^"]*)"`)
	for i, d := range diagnostics {
		match := missing.FindStringSubmatch(d.Message)
		if match == nil {
			continue
		}
		const where = " beside NVRTC, or set CUDA_PATH to a whole toolkit"
		advice := "a program's own headers are read by LoadProgram, from beside the includer or from the root"
		switch {
		case hasAnyPrefix(match[1], "cuda/", "cub/", "thrust/", "nv/"):
			advice = "it is part of CCCL: install conda's cuda-cccl or pip's nvidia-cuda-cccl" + where
		case hasAnyPrefix(match[1], "cuda", "cuComplex", "cooperative_groups", "crt/", "device_", "mma.h",
			"math_constants", "vector_"):
			advice = "it is part of the CUDA toolkit: install conda's cuda-cudart-dev and cuda-crt " +
				"or pip's nvidia-cuda-runtime" + where
		}
		diagnostics[i].Message = match[0] + "; " + advice
	}
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
