package op

import "fmt"

// Class says how the bytes of a Type are read.
type Class uint8

// The classes of a Type.
const (
	Void   Class = iota // what a void* points to; matches every type
	Int                 // two's complement
	Uint                // also bool
	Float               // IEEE 754, of 2, 4 or 8 bytes
	BFloat              // bfloat16
	Struct              // any aggregate; only its size is known
)

// Type is the type of a scalar or of a buffer's elements.
type Type struct {
	Class Class
	// Size is in bytes. It is 0 for a parameter whose size is not known.
	Size int32
}

// The types that kernflow's own kernels use.
var (
	Int32   = Type{Int, 4}
	Int64   = Type{Int, 8}
	Uint8   = Type{Uint, 1}
	Uint64  = Type{Uint, 8}
	Float16 = Type{Float, 2}
	Float32 = Type{Float, 4}
	Float64 = Type{Float, 8}
)

// String returns the type's Go name.
func (t Type) String() string {
	switch t.Class {
	case Int:
		return fmt.Sprintf("int%d", 8*t.Size)
	case Uint:
		return fmt.Sprintf("uint%d", 8*t.Size)
	case Float:
		return fmt.Sprintf("float%d", 8*t.Size)
	case BFloat:
		return "bfloat16"
	case Struct:
		return fmt.Sprintf("%d-byte struct", t.Size)
	default:
		return "void"
	}
}
