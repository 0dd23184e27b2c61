package local

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/codegen"
	"github.com/kernflow/kernflow/internal/driver"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
	"github.com/kernflow/kernflow/internal/plan"
)

// A single op runs from a template: the plan of an op like it, whose arguments
// are all slots. The op's own arguments then serve as the bindings.

// directScratchBytes holds the partial results and the report of any one op.
const directScratchBytes = ir.MaxReductions*codegen.PartialBytes + 256

// needsKernel reports whether op is more than a command of the driver.
func needsKernel(op *ir.Op) bool {
	if op.Kind == ir.FillOp {
		_, uniform := fillByte(&op.Args[1])
		return !uniform
	}
	return op.Kind == ir.ForOp || op.Kind == ir.LaunchOp
}

// fillByte returns the byte that v is made of, if it is made of one.
func fillByte(v *ir.Value) (b byte, uniform bool) {
	if v.Kind == ir.StructValue {
		return v.Data[0], strings.Count(v.Data, v.Data[:1]) == len(v.Data)
	}
	return byte(v.Bits), v.Bits == v.Bits&0xff*0x0101010101010101>>(64-8*v.Type.Size)
}

func (x *Executor) check(op *ir.Op, b *ir.Bindings, sig *ir.Signature) error {
	if op.Kind == ir.CaptureOp && !x.traits.Graphs {
		return fmt.Errorf("%w: %s: Capture needs a CUDA device", ir.ErrUnsupported, op.Name())
	}
	return op.Check(b, sig)
}

// appendTemplateKey appends all that the template of a checked op depends on.
func appendTemplateKey(key []byte, op *ir.Op) []byte {
	key = append(key, byte(op.Kind))
	if op.Kind == ir.LaunchOp {
		program := op.Kernel.Program.Key()
		key = append(key, program[:]...)
		for i := range op.Args {
			key = append(key, flag(op.Args[i].ReadOnly))
		}
		return append(append(key, '/'), op.Kernel.Name...)
	}
	if op.Kind == ir.ForOp {
		key = append(key, op.For.Key[:]...)
	}
	key = append(key, byte(op.Shape.Extent), flag(op.Points(nil).Count() > codegen.MaxNarrow))
	for i := range op.Args {
		v, twin := &op.Args[i], 0
		if v.Kind == ir.MemoryValue || op.Kind == ir.FillOp {
			for v.Kind == ir.MemoryValue && (op.Args[twin].Kind != ir.MemoryValue || op.Args[twin].Range != v.Range) {
				twin++
			}
			key = binary.AppendUvarint(append(key, byte(v.Type.Class), flag(v.ReadOnly)), uint64(twin))
		}
		if key = append(key, flag(v.Kind == ir.MemoryValue)); v.Kind != ir.NumberValue {
			key = binary.AppendUvarint(key, uint64(v.Type.Size))
		}
	}
	return key
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// prepareOp returns the template for op. Without wait it returns nil rather than
// make one.
func (x *Executor) prepareOp(op *ir.Op, wait bool) (*runnable, error) {
	if op.Kind != ir.LaunchOp {
		if err := op.Check(nil, nil); err != nil {
			return nil, err
		}
	}
	var room [192]byte
	key := appendTemplateKey(room[:0], op)
	r, err := x.templates.peek(key)
	if r == nil && err == nil && (wait || x.needsNoCompiler(op)) {
		r, err = x.makeTemplate(key, op)
	}
	if r != nil && op.Kind == ir.LaunchOp {
		err = op.Check(nil, r.signature)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// needsNoCompiler reports whether op launches a loaded kernel, and nothing besides.
func (x *Executor) needsNoCompiler(op *ir.Op) bool {
	if op.Kind != ir.LaunchOp {
		return false
	}
	k, _ := x.code.compiled(op.Kernel, false)
	return k != nil && len(k.Mirrors) == 0
}

func (x *Executor) makeTemplate(key []byte, op *ir.Op) (*runnable, error) {
	var k *kernel
	if op.Kind == ir.LaunchOp {
		var err error
		if k, err = x.code.compiled(op.Kernel, true); err != nil {
			return nil, err
		}
		if err := op.Check(nil, k.Signature); err != nil {
			return nil, err
		}
	}
	return x.templates.get(key, func() (*runnable, error) {
		r := x.planTemplate(op, k)
		if _, err := x.load(r, true); err != nil {
			return nil, err
		}
		return r, nil
	})
}

// planTemplate plans an op like op. k is the kernel of a LaunchOp.
func (x *Executor) planTemplate(op *ir.Op, k *kernel) *runnable {
	like := ir.Op{Kind: op.Kind, For: op.For, Kernel: op.Kernel, Shape: ir.Shape{Slot: 1}, Args: make([]ir.Value, len(op.Args))}
	for i := range like.Args {
		like.Args[i] = ir.Value{Slot: int32(i + 1), ReadOnly: op.Args[i].ReadOnly}
	}
	compiled := map[*ir.Kernel]*kernel{op.Kernel: k}
	// Folding puts the ends of all the op's reductions in one kernel.
	opts := x.options(ir.PassFold, compiled)
	opts.AnySize, opts.Checked = true, x.checks != nil && op.Kind == ir.ForOp
	r := newRunnable(plan.Build([]ir.Op{like}, &ir.Bindings{Values: op.Args, Shapes: []ir.Shape{op.Shape}}, opts), compiled, len(op.Args))
	if k != nil {
		r.signature = k.Signature
	}
	return r
}

// BuildFor implements executor.Executor. It builds the kernels for the usual
// arguments: scalars by value, and memory that does not overlap. A kernel that
// takes a struct waits for its first launch, which tells the struct's size.
func (x *Executor) BuildFor(kernels []*ir.ForKernel) error {
	var sources []*codegen.Kernel
	for _, k := range kernels {
		if op := usualOp(k); op != nil {
			sources = append(sources, x.planTemplate(op, nil).sources()...)
		}
	}
	_, err := x.code.generated(sources, true)
	return err
}

func usualOp(k *ir.ForKernel) *ir.Op {
	op := &ir.Op{Kind: ir.ForOp, For: k, Shape: ir.Shape{Extent: ir.Points, Size: ir.Dim{X: 1, Y: 1, Z: 1}}}
	for i, p := range k.Params {
		v := ir.Value{Kind: ir.NumberValue, Type: p.Type}
		if p.Type.Class == ir.Struct {
			return nil
		} else if p.Kind != ir.ScalarParam {
			v.Kind, v.Range = ir.MemoryValue, ir.Range{Buffer: ir.BufferID(i + 1), Len: int64(p.Type.Size)}
		}
		op.Args = append(op.Args, v)
	}
	return op
}

// runTemplate launches w's op.
func (q *queue) runTemplate(w *executor.Work, r *runnable) error {
	if r.ScratchBytes > 0 && q.scratch == 0 {
		var err error
		if q.scratch, err = q.x.memory.allocScratch(directScratchBytes); err != nil {
			return err
		}
		if q.direct.scratch, err = q.x.memory.pointer(ir.Range{Buffer: q.scratch}); err != nil {
			return err
		}
	}
	b := &q.direct
	b.r, b.kernels = r, r.loaded.Load().kernels
	b.bindings.Values, b.bindings.Shapes[0] = w.Op.Args, w.Op.Shape
	defer func() { b.bindings.Values = nil }()
	if r.Report != nil {
		return q.checkBounds(w, b)
	}
	return q.launchAll(w, b)
}

func (q *queue) launchAll(w *executor.Work, b *binder) error {
	for i := range b.r.Nodes {
		n := &b.r.Nodes[i]
		if err := b.launch(n, &q.launch); err != nil {
			return err
		}
		if q.launch.Blocks[0] == 0 || q.batch.take(w, b.kernels[n.ID], &q.launch) {
			continue
		}
		q.batch.flush()
		if err := q.Launch(&q.launch); err != nil {
			return err
		}
	}
	return nil
}

// runCommand runs an op that needs no kernel.
func (q *queue) runCommand(op *ir.Op) error {
	if op.Kind == ir.CaptureOp {
		return q.Native(func(stream uintptr, address func(ir.Range) (uintptr, error)) (err error) {
			pointers := make([]uintptr, len(op.Uses))
			for i := range pointers {
				if pointers[i], err = address(op.Uses[i].Range); err != nil {
					return err
				}
			}
			return op.Capture.Call(stream, false, pointers)
		})
	}
	dst := op.Args[0].Range
	to, err := q.x.memory.pointer(dst)
	if err != nil || dst.Len == 0 {
		return err
	}
	if op.Kind == ir.FillOp {
		value, _ := fillByte(&op.Args[1])
		return q.Set(to, value, dst.Len)
	}
	from, err := q.x.memory.pointer(op.Args[1].Range)
	if err != nil {
		return err
	}
	if dst.Overlaps(op.Args[1].Range) {
		if from, err = q.stage(from, dst.Len); err != nil {
			return err
		}
	}
	return q.Copy(to, from, dst.Len)
}

// stage copies memory to a place that lasts until the work given next has ended.
func (q *queue) stage(src driver.Pointer, bytes int64) (driver.Pointer, error) {
	a, err := q.arena(bytes)
	if err != nil {
		return driver.Pointer{}, err
	}
	q.afterwards = append(q.afterwards, func() { q.releaseArena(a) })
	return a.Pointer, q.Copy(a.Pointer, src, bytes)
}
