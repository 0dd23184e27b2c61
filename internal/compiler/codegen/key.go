package codegen

import (
	"encoding/binary"

	"github.com/kernflow/kernflow/internal/op"
)

// AppendKey appends bytes that two kernels share only if their code is the same
// for every Target.
func (k *Kernel) AppendKey(b []byte) []byte {
	b = appendInts(b, len(k.Params), len(k.Cells), len(k.Arrays), len(k.Steps),
		k.Count, k.Axes[0], k.Axes[1], k.Axes[2], bit(k.Wide), k.Report)
	for _, p := range k.Params {
		b = appendInts(b, bit(p.Address), typeCode(p.Type))
	}
	for _, c := range k.Cells {
		b = appendInts(b, typeCode(c.Type), c.Load, c.Store)
	}
	for _, a := range k.Arrays {
		b = appendInts(b, typeCode(a.Type), a.Param, bit(a.Load), bit(a.Store), bit(a.Passing))
	}
	for j := range k.Steps {
		s := &k.Steps[j]
		b = appendInts(b, int(s.Kind), s.Reduction, s.Guard, len(s.Args), bit(s.For != nil))
		if s.For != nil {
			b = append(b, s.For.Key[:]...)
		}
		for _, a := range s.Args {
			b = appendInts(b, int(a.Kind), a.Index, typeCode(a.Type), a.Length)
		}
	}
	return b
}

func appendInts(b []byte, values ...int) []byte {
	for _, v := range values {
		b = binary.AppendVarint(b, int64(v))
	}
	return b
}

func typeCode(t op.Type) int { return int(t.Size)<<3 | int(t.Class) }

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
