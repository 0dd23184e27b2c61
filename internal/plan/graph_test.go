package plan

import (
	"github.com/kernflow/kernflow/internal/codegen"
	"github.com/kernflow/kernflow/internal/ir"
)

var (
	gpu = Options{
		Passes: ir.AllPasses, Target: codegen.Target{Language: ir.CUDA, GPU: true, Early: true},
		MaxParamBytes: 4096, Conditionals: true, Compiled: opaqueSignature,
	}
	processor = Options{Passes: ir.AllPasses, Target: codegen.Target{Language: ir.C}, MaxParamBytes: 4096, Compiled: opaqueSignature}
)

func mustFor(name, params, body string) *ir.ForKernel { return ownKernel(name, params, body)() }

// opaqueSignature is that of every kernel of a user's program in these tests.
func opaqueSignature(*ir.Kernel) *Compiled {
	return &Compiled{Signature: &ir.Signature{Early: true, Params: []ir.Param{
		{Kind: ir.PointerParam, Const: true, Type: ir.Int32}, {Kind: ir.PointerParam, Type: ir.Int32},
	}}}
}

func memory(id ir.BufferID, t ir.Type, n int64) ir.Value {
	return ir.Value{Kind: ir.MemoryValue, Type: t, Range: ir.Range{Buffer: id, Len: n * int64(t.Size)}}
}

func slice(v ir.Value, first, n int64) ir.Value {
	v.Off, v.Len = v.Off+first*int64(v.Type.Size), n*int64(v.Type.Size)
	return v
}

func number(x int32) ir.Value {
	return ir.Value{Kind: ir.NumberValue, Type: ir.Int32, Bits: uint64(uint32(x))}
}

func points(n int64) ir.Shape { return ir.Shape{Extent: ir.Points, Size: ir.Dim{X: n, Y: 1, Z: 1}} }

func each(k *ir.ForKernel, args ...ir.Value) ir.Op { return ir.Op{Kind: ir.ForOp, For: k, Args: args} }

func launch(src, dst ir.Value) ir.Op {
	return ir.Op{Kind: ir.LaunchOp, Kernel: &ir.Kernel{Name: "opaque"}, Shape: points(1), Args: []ir.Value{src, dst}}
}

func repeat(n int64, body ...ir.Op) ir.Op {
	return ir.Op{Kind: ir.RepeatOp, Shape: points(n), Body: body}
}

func while(cond ir.Value, limit int64, body ...ir.Op) ir.Op {
	return ir.Op{Kind: ir.WhileOp, Args: []ir.Value{cond}, Shape: points(limit), Body: body}
}

func branch(cond ir.Value, then, otherwise []ir.Op) ir.Op {
	return ir.Op{Kind: ir.IfOp, Args: []ir.Value{cond}, Body: then, Else: otherwise}
}
