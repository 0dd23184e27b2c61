package plan

import (
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

var (
	gpu = Options{
		Passes: op.AllPasses, Target: codegen.Target{Language: op.CUDA, GPU: true, Early: true},
		MaxParamBytes: 4096, Conditionals: true, Compiled: opaqueSignature,
	}
	processor = Options{
		Passes: op.AllPasses, Target: codegen.Target{Language: op.C}, MaxParamBytes: 4096, Compiled: opaqueSignature,
	}
)

func mustFor(name, params, body string) *op.ForKernel { return ownKernel(name, params, body)() }

// opaqueSignature is that of every kernel of a user's program in these tests.
func opaqueSignature(*op.Kernel) *Compiled {
	return &Compiled{Signature: &op.Signature{Early: true, Params: []op.Param{
		{Kind: op.PointerParam, Const: true, Type: op.Int32}, {Kind: op.PointerParam, Type: op.Int32},
	}}}
}

func memory(id op.BufferID, t op.Type, n int64) op.Value {
	return op.Value{Kind: op.MemoryValue, Type: t, Range: op.Range{Buffer: id, Len: n * int64(t.Size)}}
}

func slice(v op.Value, first, n int64) op.Value {
	v.Off, v.Len = v.Off+first*int64(v.Type.Size), n*int64(v.Type.Size)
	return v
}

func number(x int32) op.Value {
	return op.Value{Kind: op.NumberValue, Type: op.Int32, Bits: uint64(uint32(x))}
}

func points(n int64) op.Domain { return op.Domain{Extent: op.Points, Size: op.Dim{X: n, Y: 1, Z: 1}} }

func each(k *op.ForKernel, args ...op.Value) op.Op { return op.Op{Kind: op.ForOp, For: k, Args: args} }

func launch(src, dst op.Value) op.Op {
	return op.Op{Kind: op.LaunchOp, Kernel: &op.Kernel{Name: "opaque"}, Domain: points(1), Args: []op.Value{src, dst}}
}

func repeat(n int64, body ...op.Op) op.Op {
	return op.Op{Kind: op.RepeatOp, Domain: points(n), Body: body}
}

func while(cond op.Value, limit int64, body ...op.Op) op.Op {
	return op.Op{Kind: op.WhileOp, Args: []op.Value{cond}, Domain: points(limit), Body: body}
}

func branch(cond op.Value, then, otherwise []op.Op) op.Op {
	return op.Op{Kind: op.IfOp, Args: []op.Value{cond}, Body: then, Else: otherwise}
}
