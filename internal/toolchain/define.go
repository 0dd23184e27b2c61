package toolchain

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// Literal returns a bool, a number or source text as text that has the same
// value and type in C, CUDA and OpenCL. Integers and bools also work in #if.
func Literal(value any) (string, error) {
	v := reflect.ValueOf(value)
	switch {
	case v.Kind() == reflect.String:
		return v.String(), nil
	case v.Kind() == reflect.Bool && v.Bool():
		return "1", nil
	case v.Kind() == reflect.Bool:
		return "0", nil
	case v.CanInt():
		return intLiteral(v.Int(), integerSuffixes[v.Kind()]), nil
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10) + integerSuffixes[v.Kind()], nil
	case v.CanFloat():
		return floatLiteral(v.Float(), v.Type().Bits()), nil
	default:
		return "", fmt.Errorf("want nil, a bool, a number or a string, got %T", value)
	}
}

// integerSuffixes has L, not LL, since OpenCL reserves long long for 128 bits.
// Narrow types have none, as C would promote them to int anyway.
var integerSuffixes = map[reflect.Kind]string{
	reflect.Int64: "L", reflect.Uint: "U", reflect.Uint32: "U", reflect.Uint64: "UL", reflect.Uintptr: "UL",
}

func intLiteral(x int64, suffix string) string {
	switch {
	case x == math.MinInt32 || x == math.MinInt64:
		// C has no negative literals, and the magnitude would need a wider type.
		return fmt.Sprintf("(%d%s-1)", x+1, suffix)
	case x < 0:
		return fmt.Sprintf("(%d%s)", x, suffix)
	default:
		return strconv.FormatInt(x, 10) + suffix
	}
}

// integerValue is the inverse of Literal for integers, in plain digits.
func integerValue(text string) (string, bool) {
	digits, least := strings.CutSuffix(strings.Trim(text, "()"), "-1")
	if digits == "" {
		digits, least = "-1", false
	}
	digits = strings.TrimRight(digits, "UL")
	if x, err := strconv.ParseInt(digits, 10, 64); err == nil && least {
		return strconv.FormatInt(x-1, 10), true
	}
	_, err := strconv.ParseUint(strings.TrimPrefix(digits, "-"), 10, 64)
	return digits, err == nil
}

func floatLiteral(x float64, bits int) string {
	suffix := ""
	if bits == 32 {
		suffix = "f"
	}
	text := strconv.FormatFloat(math.Abs(x), 'g', -1, bits)
	switch {
	case math.IsNaN(x): // NVRTC has neither NAN nor __builtin_nan.
		return "(0.0" + suffix + "/0.0" + suffix + ")"
	case math.IsInf(x, 0):
		text = "(1.0" + suffix + "/0.0" + suffix + ")"
	case strings.ContainsAny(text, ".e"):
		text += suffix
	default:
		text += ".0" + suffix
	}
	if math.Signbit(x) {
		return "(-" + text + ")"
	}
	return text
}

// MacroText returns, on one line, what a checked define expands to.
func MacroText(s op.Setting) string {
	if s.Bare {
		return "1"
	}
	if !strings.Contains(s.Value, "#") {
		return withoutComments(s.Value)
	}
	var b strings.Builder
	at := 0
	for _, d := range outlineOf(s.Value).directives {
		b.WriteString(s.Value[at:d.start] + "_Pragma(" + quote(d.arg) + ")")
		at = d.end
	}
	return withoutComments(b.String() + s.Value[at:])
}

// checkMacro refuses text that a macro cannot hold, or that would run on into
// the source after it.
func checkMacro(text string) error {
	for _, d := range outlineOf(text).directives {
		if d.name != "pragma" {
			return fmt.Errorf("a macro cannot hold #%s; use a Prelude", d.name)
		}
	}
	var last token
	for t := range tokens(text + "\n;") {
		last = t
	}
	if last.text != ";" {
		return errors.New("a comment or string in it is not closed")
	}
	if strings.HasSuffix(MacroText(op.Setting{Value: text}), `\`) {
		return errors.New("it ends in a backslash")
	}
	return nil
}
