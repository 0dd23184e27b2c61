package conformance

import (
	"embed"

	kf "github.com/kernflow/kernflow"
)

// Compiling is most of the suite's time, so checks use these where they can.
var (
	add    = kf.For("add", "int a, const int& x, int& y", "y = x + a;")
	bump   = kf.For("bump", "int a, int& y", "y += a;")
	total  = kf.For("total", "const int& x, sum int& s", "s += x;")
	gather = kf.For("gather", "const int* table, int size, int& y", "y = table[i % size] + 1;")

	// dawdle cannot know which element to read until it has spun.
	dawdle = kf.For("dawdle", "int spins, const int* x, int& y", `
		uint32_t h = (uint32_t)i + 1;
		for (int k = 0; k < spins; k++) h = (h ^ h >> 7) * 2654435761u + 1;
		y = x[h % n];`)
)

// spins makes dawdle take milliseconds, a thousand times as long as a launch.
const spins = 100_000

//go:embed kernels
var sources embed.FS

// program loads kernels/name in the device's own language, or skips the check.
func (r *rig) program(name string, settings ...kf.Setting) *kf.Program {
	r.only("cuda", "opencl")
	extension := map[string]string{"cuda": ".cu", "opencl": ".cl"}[r.backend()]
	return must(kf.LoadProgram(sources, "kernels/"+name+extension, settings...))
}

// works shows that the device is still usable.
func (r *rig) works() {
	x := r.ints(1, 2, 3)
	r.do(bump.Each(1, x))
	holds(r, x, 2, 3, 4)
}
