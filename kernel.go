package kernflow

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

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
	return Grid{Blocks: Dim{blocks(size.X, threads.X), blocks(size.Y, threads.Y), blocks(size.Z, threads.Z)}, Threads: threads}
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
		if k, _ = codegen.NewFor(name, params, "", nil); k == nil {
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

func (k *ForKernel) launch(shape op.Domain, args []any) Op {
	n := lower.NewExpr(lower.DeviceOp, len(args))
	n.Op.Kind, n.Op.For, n.Op.Domain, n.Err = op.ForOp, k.kernel, shape, k.err
	return withArguments(n, args)
}

func (k *ForKernel) addTo(b *lower.Builds) {
	b.Fors, b.Err = append(b.Fors, k.kernel), cmp.Or(b.Err, k.err)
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
	return &Kernel{kernel: op.Kernel{Program: p.ir, Name: name}}
}

func (p *Program) addTo(b *lower.Builds) {
	b.Programs, b.Err = append(b.Programs, p.ir), cmp.Or(b.Err, p.err)
}

// Over runs the kernel with at least one thread per point, in blocks of a size that
// kernflow chooses. The kernel must test its own index.
func (k *Kernel) Over(size Dim, args ...any) Op {
	return k.launch(op.Domain{Extent: op.Points, Size: size.lower()}, args)
}

// Launch runs the kernel on an exact grid.
func (k *Kernel) Launch(grid Grid, args ...any) Op {
	return k.launch(op.Domain{
		Extent: op.Blocks, Size: grid.Blocks.lower(), Threads: grid.Threads.lower(), SharedBytes: int64(grid.SharedBytes),
	}, args)
}

func (k *Kernel) launch(shape op.Domain, args []any) Op {
	n := lower.NewExpr(lower.DeviceOp, len(args))
	n.Op.Kind, n.Op.Kernel, n.Op.Domain, n.Err = op.LaunchOp, &k.kernel, shape, k.err
	return withArguments(n, args)
}

func (k *Kernel) addTo(b *lower.Builds) {
	b.Kernels, b.Err = append(b.Kernels, &k.kernel), cmp.Or(b.Err, k.err)
}

// An argument is memory or a variable. Its operand is nil if it is a nil pointer.
type argument interface{ operand() lower.Operand }

type readOnly struct{ memory any }

// ReadOnly marks memory as only read: a pointer that its kernel's author forgot to
// mark const, or an entry in a list of uses.
func ReadOnly(memory any) any {
	memory, _ = unwrap(memory)
	return readOnly{memory}
}

func unwrap(x any) (inner any, isReadOnly bool) {
	if r, ok := x.(readOnly); ok {
		return r.memory, true
	}
	return x, false
}

// LocalMemory is the argument for an OpenCL local pointer.
type LocalMemory struct{ bytes int64 }

// Local returns local memory of n elements for each work-group.
func Local[T any](n int) LocalMemory {
	return LocalMemory{int64(n) * int64(reflect.TypeFor[T]().Size())}
}

func withArguments(n *lower.Expr, args []any) Op {
	for i, arg := range args {
		v := &n.Op.Args[i]
		arg, isReadOnly := unwrap(arg)
		switch arg := arg.(type) {
		case argument:
			n.Set(i, arg.operand())
		case LocalMemory:
			v.Kind, v.Len = op.LocalValue, arg.bytes
		default:
			*v = scalar(arg)
		}
		if v.ReadOnly = isReadOnly; v.Kind == 0 && n.Operands[i] == nil && n.Err == nil {
			n.Err = badArgument(n, i, arg)
		}
	}
	return (*exprOp)(n)
}

func badArgument(n *lower.Expr, i int, arg any) error {
	var p op.Param
	if params := n.Op.Params(nil); i < len(params) {
		p = params[i]
	}
	got := fmt.Sprintf("a %T", arg)
	if _, ok := arg.(argument); ok || arg == nil {
		got = "nil"
	}
	return &ArgumentError{Kernel: n.Label(), Param: p.Label(i), Want: "a number, a struct of numbers, a Var or device memory", Got: got}
}

// usesOf reads a list of uses. It returns the variables that hold scalars apart.
func usesOf(name string, list []any) (uses []lower.Use, scalars []*lower.Var, err error) {
	for _, x := range list {
		x, isReadOnly := unwrap(x)
		var o lower.Operand
		if arg, ok := x.(argument); ok {
			o = arg.operand()
		} else if host, ok := x.(interface{ bytes() *lower.Slice }); ok {
			o = host.bytes()
		} else if slice := goMemory(x); slice != nil {
			o = slice
		}
		if v, ok := o.(*lower.Var); ok && !v.Memory {
			scalars = append(scalars, v)
		} else if o != nil {
			uses = append(uses, lower.Use{Operand: o, ReadOnly: isReadOnly})
		} else {
			err = errors.Join(err, &ArgumentError{Kernel: name, Param: "uses", Want: "device memory, a Go slice or a pointer", Got: fmt.Sprintf("%T %[1]v", x)})
		}
	}
	return uses, scalars, err
}
