package codegen

import (
	"fmt"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// numbers holds the canonical spellings of the number types.
var numbers = map[string]op.Type{
	"half": op.Float16, "float": op.Float32, "double": op.Float64, "bool": op.Uint8,
	"int8_t": {Class: op.Int, Size: 1}, "uint8_t": op.Uint8,
	"int16_t": {Class: op.Int, Size: 2}, "uint16_t": {Class: op.Uint, Size: 2},
	"int32_t": op.Int32, "uint32_t": {Class: op.Uint, Size: 4},
	"int64_t": op.Int64, "uint64_t": op.Uint64,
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
func storageName(t op.Type) string {
	switch {
	case t.Class == op.Int:
		return fmt.Sprintf("int%d_t", 8*t.Size)
	case t == op.Float32:
		return "float"
	case t == op.Float64:
		return "double"
	case isAggregate(t):
		return fmt.Sprintf("kf_bytes%d", t.Size)
	default:
		return fmt.Sprintf("uint%d_t", 8*t.Size)
	}
}

func isAggregate(t op.Type) bool { return t.Class == op.Struct || t.Class == op.Void }

// alignment is what every element of an array of t is sure to have.
func alignment(t op.Type) int32 { return max(1, min(t.Size&-t.Size, 8)) }

// storageOf spells the type in which a parameter's value is kept between steps.
func storageOf(p *op.Param) string {
	if p.Type.Class == op.Struct {
		return p.CType
	}
	return storageName(p.Type)
}

// identity spells the result of a reduction over nothing.
func identity(p *op.Param) string {
	bits := 8 * p.Type.Size
	switch {
	case p.Kind == op.SumParam, p.Kind == op.MaxParam && p.Type.Class == op.Uint:
		return "0"
	case p.Type.Class == op.Uint:
		return fmt.Sprintf("UINT%d_MAX", bits)
	case p.Type.Class == op.Int && p.Kind == op.MinParam:
		return fmt.Sprintf("INT%d_MAX", bits)
	case p.Type.Class == op.Int:
		return fmt.Sprintf("INT%d_MIN", bits)
	case p.Kind == op.MinParam:
		return "INFINITY"
	default:
		return "-INFINITY"
	}
}
