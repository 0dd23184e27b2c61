package op

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

// The reference is exact arithmetic.
func TestIntegersTakeExactlyWhatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := new(big.Int).Lsh(big.NewInt(rapid.Int64Range(-1, 1).Draw(t, "sign")), rapid.UintRange(0, 64).Draw(t, "power"))
		x := near.Add(near, big.NewInt(rapid.Int64Range(-2, 2).Draw(t, "offset")))
		to := Type{rapid.SampledFrom([]Class{Int, Uint}).Draw(t, "class"), 1 << rapid.IntRange(0, 3).Draw(t, "size")}
		var forms []Value
		if x.IsInt64() {
			forms = append(forms, IntValue(x.Int64()))
		}
		if x.IsUint64() {
			forms = append(forms, Value{Type: Uint64, Bits: x.Uint64()})
		}
		if f, accuracy := x.Float64(); accuracy == big.Exact {
			forms = append(forms, Value{Type: Float64, Bits: math.Float64bits(f)})
		}
		count, least := new(big.Int).Lsh(big.NewInt(1), uint(8*to.Size)), new(big.Int)
		if to.Class == Int {
			least.Neg(least.Rsh(count, 1))
		}
		above := new(big.Int).Sub(x, least)
		wantFits, want := above.Sign() >= 0 && above.Cmp(count) < 0, new(big.Int).Mod(x, count).Uint64()
		for _, v := range forms {
			if got, fits := v.Convert(to); fits != wantFits || fits && got != want {
				t.Fatalf("%v %v as %v: got %#x, %t; want %#x, %t", v.Type, x, to, got, fits, want, wantFits)
			}
		}
	})
}

func TestFloatsRoundButDoNotOverflow(t *testing.T) {
	for _, c := range []struct {
		x    float64
		to   Type
		bits uint64
		fits bool
	}{
		{0.1, Float32, 0x3dcccccd, true},
		{1e39, Float32, 0, false},
		{math.Inf(-1), Float32, 0xff800000, true},
		{65504, Float16, 0x7bff, true},
		{70000, Float16, 0, false},
		{1.00390625, Type{BFloat, 2}, 0x3f80, true},
		{1.01171875, Type{BFloat, 2}, 0x3f82, true},
		{1.5, Int32, 0, false},
		{math.NaN(), Int64, 0, false},
		{1, Type{Struct, 4}, 0, false},
	} {
		v := Value{Type: Float64, Bits: math.Float64bits(c.x)}
		if bits, fits := v.Convert(c.to); fits != c.fits || fits && bits != c.bits {
			t.Errorf("%v as %v: got %#x, %t; want %#x, %t", c.x, c.to, bits, fits, c.bits, c.fits)
		}
	}
}
