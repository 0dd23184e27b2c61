package kernflow

import (
	"cmp"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// Dim is a size along up to three axes. Any axis of 0 means no work.
type Dim struct{ X, Y, Z int }

// D1 is a size along one axis.
func D1(x int) Dim { return Dim{x, 1, 1} }

// D2 is a size along two axes.
func D2(x, y int) Dim { return Dim{x, y, 1} }

// D3 is a size along three axes.
func D3(x, y, z int) Dim { return Dim{x, y, z} }

func (d Dim) lower() op.Dim { return op.Dim{X: int64(d.X), Y: int64(d.Y), Z: int64(d.Z)} }

// Grid is the exact geometry of a launch.
type Grid struct {
	Blocks, Threads Dim
	// SharedBytes is the dynamic shared memory of a CUDA block.
	SharedBytes int
}

// Cover returns the smallest grid of such blocks with a thread for each point.
func Cover(size, threads Dim) Grid {
	blocks := func(points, threads int) int {
		if points < 0 || threads <= 0 {
			return min(points, threads)
		}
		return (points + threads - 1) / threads
	}
	grid := Dim{blocks(size.X, threads.X), blocks(size.Y, threads.Y), blocks(size.Z, threads.Z)}
	return Grid{Blocks: grid, Threads: threads}
}

// ForKernel is a portable kernel, which graphs can fuse with its neighbours.
type ForKernel struct {
	kernel *op.ForKernel
	err    error
}

// For returns a kernel whose body, in C, runs once per index on any device. The
// parameters say how each argument is touched:
//
//	float a                    a number, a Var or a one-element buffer: the same at every index
//	const float& x, float& y   element i of memory with exactly n elements
//	const float* u, float* v   any element
//	sum double& s              one element, replaced by the sum; likewise min and max
//
// In the body i and n are the index and the count, and ix, iy, iz, nx, ny and nz
// the same by axis. An error in the text is reported when the kernel is first used.
func For(name, params, body string, settings ...Setting) *ForKernel {
	checked, err := checkSettings(settings)
	var k *op.ForKernel
	if err == nil {
		k, err = codegen.NewFor(name, params, body, checked)
	}
	if err != nil {
		// Its parameters, if those can be read, tell what a launch of it spoils.
		k, _ = codegen.NewFor(name, params, "", nil)
		if k == nil {
			k = &op.ForKernel{Name: name}
		}
	}
	return &ForKernel{k, err}
}

// Each runs the kernel once per element of its element (&) arguments.
func (k *ForKernel) Each(args ...any) Op { return k.launch(op.Domain{}, args) }

// Over runs the kernel once per point.
func (k *ForKernel) Over(size Dim, args ...any) Op {
	return k.launch(op.Domain{Extent: op.Points, Size: size.lower()}, args)
}

func (k *ForKernel) launch(domain op.Domain, args []any) Op {
	e := lower.NewExpr(lower.DeviceOp, len(args))
	e.Op.Kind, e.Op.For, e.Op.Domain, e.Err = op.ForOp, k.kernel, domain, k.err
	return withArguments(e, args)
}

func (k *ForKernel) addTo(b *lower.Builds) {
	b.Fors = append(b.Fors, k.kernel)
	b.Err = cmp.Or(b.Err, k.err)
}

// Kernel is a kernel of a [Program].
type Kernel struct {
	kernel op.Kernel
	err    error
}

// Kernel returns a kernel by its name in C++, such as "ns::reduce<float, 256>".
func (p *Program) Kernel(name string) *Kernel {
	if p.err != nil {
		return &Kernel{op.Kernel{Name: name}, p.err}
	}
	return &Kernel{kernel: op.Kernel{Program: p.program, Name: name}}
}

func (p *Program) addTo(b *lower.Builds) {
	b.Programs = append(b.Programs, p.program)
	b.Err = cmp.Or(b.Err, p.err)
}

// Over runs the kernel with at least one thread per point, in blocks of a size that
// kernflow chooses. The kernel must test its own index.
func (k *Kernel) Over(size Dim, args ...any) Op {
	return k.launch(op.Domain{Extent: op.Points, Size: size.lower()}, args)
}

// Launch runs the kernel on an exact grid.
func (k *Kernel) Launch(grid Grid, args ...any) Op {
	return k.launch(op.Domain{
		Extent: op.Blocks, Size: grid.Blocks.lower(), Threads: grid.Threads.lower(),
		SharedBytes: int64(grid.SharedBytes),
	}, args)
}

func (k *Kernel) launch(domain op.Domain, args []any) Op {
	e := lower.NewExpr(lower.DeviceOp, len(args))
	e.Op.Kind, e.Op.Kernel, e.Op.Domain, e.Err = op.LaunchOp, &k.kernel, domain, k.err
	return withArguments(e, args)
}

func (k *Kernel) addTo(b *lower.Builds) {
	b.Kernels = append(b.Kernels, &k.kernel)
	b.Err = cmp.Or(b.Err, k.err)
}
