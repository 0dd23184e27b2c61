package device

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// A single op runs from a template: the plan of an op like it, whose arguments
// are all slots. The op's own arguments then serve as the bindings.

// directScratchBytes holds the partial results and the report of any one op.
const directScratchBytes = op.MaxReductions*codegen.PartialBytes + 256

// needsKernel reports whether op is more than a command of the driver.
func needsKernel(o *op.Op) bool {
	if o.Kind == op.FillOp {
		_, uniform := fillByte(&o.Args[1])
		return !uniform
	}
	return o.Kind == op.ForOp || o.Kind == op.LaunchOp
}

// fillByte returns the byte that v is made of, if it is made of one.
func fillByte(v *op.Value) (b byte, uniform bool) {
	if v.Kind == op.StructValue {
		return v.Data[0], strings.Count(v.Data, v.Data[:1]) == len(v.Data)
	}
	return byte(v.Bits), v.Bits == v.Bits&0xff*0x0101010101010101>>(64-8*v.Type.Size)
}

func (x *Executor) check(o *op.Op, b *op.Slots, sig *op.Signature) error {
	if o.Kind == op.CaptureOp && !x.traits.Graphs {
		return fmt.Errorf("%w: %s: Capture needs a CUDA device", op.ErrUnsupported, o.Name())
	}
	return o.Check(b, sig)
}

// appendTemplateKey appends all that the template of a checked op depends on.
func appendTemplateKey(key []byte, o *op.Op) []byte {
	key = append(key, byte(o.Kind))
	if o.Kind == op.LaunchOp {
		program := o.Kernel.Program.Key()
		key = append(key, program[:]...)
		for i := range o.Args {
			key = append(key, flag(o.Args[i].ReadOnly))
		}
		return append(append(key, '/'), o.Kernel.Name...)
	}
	if o.Kind == op.ForOp {
		key = append(key, o.For.Key[:]...)
	}
	key = append(key, byte(o.Domain.Extent), flag(o.Points(nil).Count() > codegen.MaxNarrow))
	for i := range o.Args {
		v, twin := &o.Args[i], 0
		if v.Kind == op.MemoryValue || o.Kind == op.FillOp {
			for v.Kind == op.MemoryValue && (o.Args[twin].Kind != op.MemoryValue || o.Args[twin].Range != v.Range) {
				twin++
			}
			key = binary.AppendUvarint(append(key, byte(v.Type.Class), flag(v.ReadOnly)), uint64(twin))
		}
		if key = append(key, flag(v.Kind == op.MemoryValue)); v.Kind != op.NumberValue {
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
func (x *Executor) prepareOp(o *op.Op, wait bool) (*runnable, error) {
	if o.Kind != op.LaunchOp {
		if err := o.Check(nil, nil); err != nil {
			return nil, err
		}
	}
	var room [192]byte
	key := appendTemplateKey(room[:0], o)
	r, err := x.templates.peek(key)
	if r == nil && err == nil && (wait || x.needsNoCompiler(o)) {
		r, err = x.makeTemplate(key, o)
	}
	if r != nil && o.Kind == op.LaunchOp {
		err = o.Check(nil, r.signature)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// needsNoCompiler reports whether op launches a loaded kernel, and nothing besides.
func (x *Executor) needsNoCompiler(o *op.Op) bool {
	if o.Kind != op.LaunchOp {
		return false
	}
	k, _ := x.code.compiled(o.Kernel, false)
	return k != nil && len(k.Mirrors) == 0
}

func (x *Executor) makeTemplate(key []byte, o *op.Op) (*runnable, error) {
	var k *kernel
	if o.Kind == op.LaunchOp {
		var err error
		if k, err = x.code.compiled(o.Kernel, true); err != nil {
			return nil, err
		}
		if err := o.Check(nil, k.Signature); err != nil {
			return nil, err
		}
	}
	return x.templates.get(key, func() (*runnable, error) {
		r := x.planTemplate(o, k)
		if _, err := x.load(r, true); err != nil {
			return nil, err
		}
		return r, nil
	})
}

// planTemplate plans an op like op. k is the kernel of a LaunchOp.
func (x *Executor) planTemplate(o *op.Op, k *kernel) *runnable {
	like := op.Op{Kind: o.Kind, For: o.For, Kernel: o.Kernel, Domain: op.Domain{Slot: 1}, Args: make([]op.Value, len(o.Args))}
	for i := range like.Args {
		like.Args[i] = op.Value{Slot: int32(i + 1), ReadOnly: o.Args[i].ReadOnly}
	}
	compiled := map[*op.Kernel]*kernel{o.Kernel: k}
	// Folding puts the ends of all the op's reductions in one kernel.
	opts := x.options(op.PassFold, compiled)
	opts.AnySize, opts.Checked = true, x.checks != nil && o.Kind == op.ForOp
	r := newRunnable(plan.Build([]op.Op{like}, &op.Slots{Values: o.Args, Domains: []op.Domain{o.Domain}}, opts), compiled, len(o.Args))
	if k != nil {
		r.signature = k.Signature
	}
	return r
}

// BuildFor implements op.Executor. It builds the kernels for the usual
// arguments: scalars by value, and memory that does not overlap. A kernel that
// takes a struct waits for its first launch, which tells the struct's size.
func (x *Executor) BuildFor(kernels []*op.ForKernel) error {
	var sources []*codegen.Kernel
	for _, k := range kernels {
		if o := usualOp(k); o != nil {
			sources = append(sources, x.planTemplate(o, nil).sources()...)
		}
	}
	_, err := x.code.generated(sources, true)
	return err
}

func usualOp(k *op.ForKernel) *op.Op {
	o := &op.Op{Kind: op.ForOp, For: k, Domain: op.Domain{Extent: op.Points, Size: op.Dim{X: 1, Y: 1, Z: 1}}}
	for i, p := range k.Params {
		v := op.Value{Kind: op.NumberValue, Type: p.Type}
		if p.Type.Class == op.Struct {
			return nil
		} else if p.Kind != op.ScalarParam {
			v.Kind, v.Range = op.MemoryValue, op.Range{Buffer: op.BufferID(i + 1), Len: int64(p.Type.Size)}
		}
		o.Args = append(o.Args, v)
	}
	return o
}

// runTemplate launches w's op.
func (q *queue) runTemplate(w *op.Work, r *runnable) error {
	if r.ScratchBytes > 0 && q.scratch == 0 {
		var err error
		if q.scratch, err = q.x.memory.allocScratch(directScratchBytes); err != nil {
			return err
		}
		if q.direct.scratch, err = q.x.memory.pointer(op.Range{Buffer: q.scratch}); err != nil {
			return err
		}
	}
	b := &q.direct
	b.r, b.kernels = r, r.loaded.Load().kernels
	b.bindings.Values, b.bindings.Domains[0] = w.Op.Args, w.Op.Domain
	defer func() { b.bindings.Values = nil }()
	if r.Report != nil {
		return q.checkBounds(w, b)
	}
	return q.launchAll(w, b)
}

func (q *queue) launchAll(w *op.Work, b *binder) error {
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
func (q *queue) runCommand(o *op.Op) error {
	if o.Kind == op.CaptureOp {
		return q.Native(func(stream uintptr, address func(op.Range) (uintptr, error)) (err error) {
			pointers := make([]uintptr, len(o.Uses))
			for i := range pointers {
				if pointers[i], err = address(o.Uses[i].Range); err != nil {
					return err
				}
			}
			return o.Capture.Call(stream, false, pointers)
		})
	}
	dst := o.Args[0].Range
	to, err := q.x.memory.pointer(dst)
	if err != nil || dst.Len == 0 {
		return err
	}
	if o.Kind == op.FillOp {
		value, _ := fillByte(&o.Args[1])
		return q.Set(to, value, dst.Len)
	}
	from, err := q.x.memory.pointer(o.Args[1].Range)
	if err != nil {
		return err
	}
	if dst.Overlaps(o.Args[1].Range) {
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
