package random

import (
	_ "embed"
	"math"
	"slices"
	"strings"

	kf "github.com/kernflow/kernflow"
)

// A kernel is a statement's code, once for the device and once in Go.
type kernel struct {
	name   string
	params []param
	// sized is the parameter whose length is the number of indices.
	sized int
	// portable is nil for the kernel of a Program.
	portable *kf.ForKernel
	// model takes a slice for each parameter, then the axes if the kernel has them.
	model any
}

type role int

const (
	scalar role = iota
	elementwise
	pointer
	table  // a pointer to a whole region
	length // the length of the memory before it
	result
)

type param struct {
	role    role
	element element
	written bool
}

func newKernel(name, params, body string, model any) *kernel {
	k := &kernel{name: name, model: model}
	for i, text := range strings.Split(params, ", ") {
		fields := strings.Fields(text)
		cType, name := fields[len(fields)-2], fields[len(fields)-1]
		p := param{element: elementsByCType[strings.TrimRight(cType, "&*")], written: fields[0] != "const"}
		switch {
		case name == "table":
			p.role = table
		case name == "count":
			p.role, p.written = length, false
		case slices.Contains([]string{"sum", "min", "max"}, fields[0]):
			p.role = result
		case strings.HasSuffix(cType, "&"):
			p.role, k.sized = elementwise, i
		case strings.HasSuffix(cType, "*"):
			p.role, k.sized = pointer, i
		default:
			p.written = false
		}
		k.params = append(k.params, p)
	}
	if body != "" {
		k.portable = kf.For(name, params, body)
	}
	return k
}

var (
	//go:embed opaque.cu
	opaqueCUDA string
	//go:embed opaque.cl
	opaqueOpenCL string

	opaqueKernels = map[string]*kf.Kernel{
		"cuda":   kf.NewProgram(kf.CUDA, opaqueCUDA).Kernel("mirror"),
		"opencl": kf.NewProgram(kf.OpenCL, opaqueOpenCL).Kernel("mirror"),
	}
	mirror = newKernel("mirror", "uint32_t a, const uint32_t* x, uint32_t* y, int count", "",
		func(a, x, y []uint32, _ []int32) {
			for i := range y {
				y[i] = 5*y[i] + a[0] + x[len(y)-1-i]
			}
		})
)

var (
	mix = newKernel("mix", "uint32_t a, const uint32_t& x, uint32_t& y", "y = (a | 1)*x + 3*y + (a >> 5);",
		func(a, x, y []uint32) {
			for i := range y {
				y[i] = (a[0]|1)*x[i] + 3*y[i] + a[0]>>5
			}
		})
	total = newKernel("total", "const uint32_t& x, sum uint32_t& s", "s += x;", func(x, s []uint32) {
		s[0] = 0
		for i := range x {
			s[0] += x[i]
		}
	})
	stencil = newKernel("stencil", "const uint32_t* u, uint32_t& y, sum uint32_t& s",
		"y = u[n - 1 - i] + 3*u[i > 0 ? i - 1 : 0]; s += y ^ u[i];",
		func(u, y, s []uint32) {
			s[0] = 0
			for i := range y {
				y[i] = u[len(y)-1-i] + 3*u[max(i-1, 0)]
				s[0] += y[i] ^ u[i]
			}
		})
	locate = newKernel("locate", "uint32_t& y", "y = 3*y + ix + 101*iy + 10007*iz + 7*nx + 11*ny + 13*nz;",
		func(y []uint32, nx, ny, nz int) {
			for i := range y {
				y[i] = 3*y[i] + uint32(i%nx+101*(i/nx%ny)+10007*(i/nx/ny)+7*nx+11*ny+13*nz)
			}
		})
)

// conditionKernels write what loops and branches test.
var conditionKernels = []*kernel{
	newKernel("countdown", "int& left", "if (left > 0) left -= 1;", func(left []int32) {
		for i := range left {
			left[i] = max(left[i]-1, 0)
		}
	}),
	newKernel("decide", "const uint32_t& x, int& go", "go = (x >> 3) % 5;", func(x []uint32, goOn []int32) {
		for i := range x {
			goOn[i] = int32(x[i] >> 3 % 5)
		}
	}),
	newKernel("vote", "const uint32_t& x, sum int& go", "if (i < 2 || i == n - 1) go += x >> 3 & 1;",
		func(x []uint32, goOn []int32) {
			goOn[0] = 0
			for i := range x {
				if i < 2 || i == len(x)-1 {
					goOn[0] += int32(x[i] >> 3 & 1)
				}
			}
		}),
}

var wordKernels = []*kernel{
	mix, total, stencil, locate,
	newKernel("assign", "uint32_t a, const uint32_t& x, uint32_t& y", "y = (x ^ x >> 9) + a + (uint32_t)(i + n);",
		func(a, x, y []uint32) {
			for i := range y {
				y[i] = (x[i] ^ x[i]>>9) + a[0] + uint32(i+len(y))
			}
		}),
	newKernel("entangle", "int a, uint32_t& x, uint32_t& y", "x += y + a; y = 5*y + (x >> 1);",
		func(a []int32, x, y []uint32) {
			for i := range y {
				x[i] += y[i] + uint32(a[0])
				y[i] = 5*y[i] + x[i]>>1
			}
		}),
	newKernel("evens", "const uint32_t& x, uint32_t& y", "if (x & 16) return; y = x + 9;", func(x, y []uint32) {
		for i := range y {
			if x[i]&16 == 0 {
				y[i] = x[i] + 9
			}
		}
	}),
	newKernel("lookup", "const uint32_t* table, int count, uint32_t& y", "y += table[y % count];",
		func(table []uint32, _ []int32, y []uint32) {
			for i := range y {
				y[i] += table[y[i]%uint32(len(table))]
			}
		}),
	newKernel("scatter", "const uint32_t& x, uint32_t* bins", "atomic_add(&bins[x % n], x >> 2);",
		func(x, bins []uint32) {
			for i := range x {
				bins[x[i]%uint32(len(x))] += x[i] >> 2
			}
		}),
	newKernel("extremes", "const uint32_t& x, min uint32_t& lo, max uint32_t& hi", "lo = min(lo, x); hi = max(hi, x);",
		func(x, lo, hi []uint32) {
			lo[0], hi[0] = math.MaxUint32, 0
			for i := range x {
				lo[0], hi[0] = min(lo[0], x[i]), max(hi[0], x[i])
			}
		}),
}

// floatKernels keep every value positive and far from overflow, and sum only small
// whole numbers. The conversions in their models keep Go from contracting.
var floatKernels = []*kernel{
	newKernel("blend", "float a, const uint32_t& w, const float& x, float& y",
		"y = 0.3f*x + 0.4f*y + 0.001f*a + (float)(w % 64 + 1);",
		func(a []float32, w []uint32, x, y []float32) {
			for i := range y {
				y[i] = float32(0.3*x[i]) + float32(0.4*y[i]) + float32(0.001*a[0]) + float32(w[i]%64+1)
			}
		}),
	newKernel("narrow", "const float& x, half& h", "h = 0.01f*x + 0.7f*(float)h + 1;",
		func(x []float32, h []kf.Float16) {
			for i := range h {
				h[i] = kf.NewFloat16(float32(0.01*x[i]) + float32(0.7*h[i].Float32()) + 1)
			}
		}),
	newKernel("widen", "double a, const half& h, uint32_t& y", "y = 3*y + (uint32_t)((float)h * 4096) + (uint32_t)a;",
		func(a []float64, h []kf.Float16, y []uint32) {
			for i := range y {
				y[i] = 3*y[i] + uint32(h[i].Float32()*4096) + uint32(a[0])
			}
		}),
	newKernel("tally", "const float& x, sum float& s, sum double& d", "s += (int)x % 4; d += (int)(x * 64) % 1024;",
		func(x, s []float32, d []float64) {
			s[0], d[0] = 0, 0
			for i := range x {
				s[0] += float32(int32(x[i]) % 4)
				d[0] += float64(int32(x[i]*64) % 1024)
			}
		}),
}

// stir is what a Host op does. Its slices may overlap.
func stir(dst, src []uint32) {
	for i := range dst {
		dst[i] = 7*dst[i] + src[len(src)-1-i]
	}
}
