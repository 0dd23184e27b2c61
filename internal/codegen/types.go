package codegen

import (
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/ir"
)

// numbers holds the canonical spellings of the number types.
var numbers = map[string]ir.Type{
	"half": ir.Float16, "float": ir.Float32, "double": ir.Float64, "bool": ir.Uint8,
	"int8_t": {Class: ir.Int, Size: 1}, "uint8_t": ir.Uint8,
	"int16_t": {Class: ir.Int, Size: 2}, "uint16_t": {Class: ir.Uint, Size: 2},
	"int32_t": ir.Int32, "uint32_t": {Class: ir.Uint, Size: 4},
	"int64_t": ir.Int64, "uint64_t": ir.Uint64,
}

var synonyms = map[string]string{
	"size_t": "uint64_t", "ptrdiff_t": "int64_t", "_Bool": "bool",
	"uchar": "uint8_t", "ushort": "uint16_t", "uint": "uint32_t", "ulong": "uint64_t",
}

// numberName returns the canonical spelling of a number type, or "".
func numberName(words tokens) string {
	if len(words) == 1 {
		if _, ok := numbers[words.at(0)]; ok {
			return words.at(0)
		}
		if name, ok := synonyms[words.at(0)]; ok {
			return name
		}
	}
	sign, size := "", ""
	for _, w := range words {
		switch {
		case sign == "" && (w.text == "signed" || w.text == "unsigned"):
			sign = w.text
		default:
			size += w.text + " "
		}
	}
	bits, ok := integerBits[strings.TrimSpace(size)]
	switch {
	case !ok || len(words) == 0:
		return ""
	case sign == "unsigned":
		return "uint" + bits + "_t"
	default:
		return "int" + bits + "_t"
	}
}

var integerBits = map[string]string{
	"char": "8", "short": "16", "short int": "16", "": "32", "int": "32",
	"long": "64", "long int": "64", "long long": "64", "long long int": "64",
}

// storageName spells a type that holds the bits of t unchanged.
func storageName(t ir.Type) string {
	switch {
	case t.Class == ir.Int:
		return fmt.Sprintf("int%d_t", 8*t.Size)
	case t == ir.Float32:
		return "float"
	case t == ir.Float64:
		return "double"
	case isAggregate(t):
		return fmt.Sprintf("kf_bytes%d", t.Size)
	default:
		return fmt.Sprintf("uint%d_t", 8*t.Size)
	}
}

func isAggregate(t ir.Type) bool { return t.Class == ir.Struct || t.Class == ir.Void }

// alignment is what every element of an array of t is sure to have.
func alignment(t ir.Type) int32 { return max(1, min(t.Size&-t.Size, 8)) }

// storageOf spells the type in which a parameter's value is kept between steps.
func storageOf(p *ir.Param) string {
	if p.Type.Class == ir.Struct {
		return p.CType
	}
	return storageName(p.Type)
}

// identity spells the result of a reduction over nothing.
func identity(p *ir.Param) string {
	bits := 8 * p.Type.Size
	switch {
	case p.Kind == ir.SumParam, p.Kind == ir.MaxParam && p.Type.Class == ir.Uint:
		return "0"
	case p.Type.Class == ir.Uint:
		return fmt.Sprintf("UINT%d_MAX", bits)
	case p.Type.Class == ir.Int && p.Kind == ir.MinParam:
		return fmt.Sprintf("INT%d_MAX", bits)
	case p.Type.Class == ir.Int:
		return fmt.Sprintf("INT%d_MIN", bits)
	case p.Kind == ir.MinParam:
		return "INFINITY"
	default:
		return "-INFINITY"
	}
}
