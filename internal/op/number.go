package op

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/x448/float16"
)

// IntValue returns x as a value of type int64.
func IntValue(x int64) Value { return Value{Kind: NumberValue, Type: Int64, Bits: uint64(x)} }

// Convert returns the bits of a number as type t, and whether it fits. An
// integer type takes whole numbers in its range. A floating-point type takes,
// rounded, any number that it does not turn into an infinity.
func (v *Value) Convert(t Type) (uint64, bool) {
	if v.Type == t {
		return v.Bits, true
	}
	switch t.Class {
	case Float, BFloat:
		return floatBits(v.float(), t)
	case Int, Uint:
		magnitude, negative, whole := v.integer()
		width := 8 * int(t.Size)
		if negative {
			fits := t.Class == Int && bits.Len64(magnitude-1) < width
			return -magnitude & (math.MaxUint64 >> (64 - width)), whole && fits
		}
		if t.Class == Int {
			width--
		}
		return magnitude, whole && bits.Len64(magnitude) <= width
	default:
		return 0, false
	}
}

func floatBits(x float64, t Type) (uint64, bool) {
	out := Value{Type: t}
	switch {
	case t.Class == BFloat:
		out.Bits = uint64(BFloat16Bits(float32(x)))
	case t.Size == 2:
		out.Bits = uint64(float16.Fromfloat32(float32(x)))
	case t.Size == 4:
		out.Bits = uint64(math.Float32bits(float32(x)))
	default:
		out.Bits = math.Float64bits(x)
	}
	return out.Bits, math.IsInf(x, 0) || !math.IsInf(out.float(), 0)
}

// BFloat16Bits rounds x to the nearest bfloat16, ties to even.
func BFloat16Bits(x float32) uint16 {
	b := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(b>>16) | 0x40
	}
	return uint16((b + 0x7fff + b>>16&1) >> 16)
}

func (v *Value) signed() int64 {
	shift := 64 - 8*v.Type.Size
	return int64(v.Bits<<shift) >> shift
}

func (v *Value) float() float64 {
	switch t := v.Type; {
	case t.Class == Int:
		return float64(v.signed())
	case t.Class == Uint:
		return float64(v.Bits)
	case t.Class == BFloat:
		return float64(math.Float32frombits(uint32(v.Bits) << 16))
	case t.Size == 2:
		return float64(float16.Frombits(uint16(v.Bits)).Float32())
	case t.Size == 4:
		return float64(math.Float32frombits(uint32(v.Bits)))
	default:
		return math.Float64frombits(v.Bits)
	}
}

func (v *Value) integer() (magnitude uint64, negative, whole bool) {
	switch v.Type.Class {
	case Uint:
		return v.Bits, false, true
	case Int:
		if x := v.signed(); x < 0 {
			return -uint64(x), true, true
		}
		return v.Bits, false, true
	default:
		x := v.float()
		return uint64(math.Abs(x)), x < 0, x == math.Trunc(x) && math.Abs(x) < 1<<64
	}
}

func (v *Value) number() string {
	switch v.Type.Class {
	case Int:
		return strconv.FormatInt(v.signed(), 10)
	case Uint:
		return strconv.FormatUint(v.Bits, 10)
	default:
		return strconv.FormatFloat(v.float(), 'g', -1, max(32, 8*int(v.Type.Size)))
	}
}
