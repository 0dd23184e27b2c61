package job

import (
	"errors"
	"fmt"
	"math"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

// maxExact bounds the integers that a float64 holds exactly.
const maxExact = 1 << 53

var functions = []string{"abs", "ceil", "floor", "len", "max", "min", "sqrt"}

var arithmetic = []expr.Option{
	expr.Patch(exactOperators{}),
	expr.Function("operate", func(a ...any) (any, error) { return operate(a[0].(string), a[1], a[2]) }),
	function("ceil", func(x float64) any { return integral(math.Ceil(x)) }),
	function("floor", func(x float64) any { return integral(math.Floor(x)) }),
	function("sqrt", func(x float64) any { return math.Sqrt(x) }),
	expr.Function("len", func(a ...any) (any, error) {
		if l, ok := a[0].(layout); ok {
			return l.count, nil
		}
		return nil, errors.New("len takes a buffer")
	}, new(func(any) any)),
}

func function(name string, fn func(float64) any) expr.Option {
	return expr.Function(name, func(a ...any) (any, error) {
		x, err := toFloat(a[0])
		return fn(x), err
	}, new(func(any) any))
}

var operators = map[string]func(x, y float64) float64{
	"+":  func(x, y float64) float64 { return x + y },
	"-":  func(x, y float64) float64 { return x - y },
	"*":  func(x, y float64) float64 { return x * y },
	"/":  func(x, y float64) float64 { return x / y },
	"%":  math.Mod,
	"**": math.Pow,
}

// exactOperators replaces expr's own, whose integers wrap and whose quotients are
// never integers.
type exactOperators struct{}

func (exactOperators) Visit(node *ast.Node) {
	if b, ok := (*node).(*ast.BinaryNode); ok && operators[b.Operator] != nil {
		ast.Patch(node, &ast.CallNode{
			Callee:    &ast.IdentifierNode{Value: "operate"},
			Arguments: []ast.Node{&ast.StringNode{Value: b.Operator}, b.Left, b.Right},
		})
	}
}

func operate(operator string, a, b any) (any, error) {
	x, errX := toFloat(a)
	y, errY := toFloat(b)
	_, aIsFloat := a.(float64)
	_, bIsFloat := b.(float64)
	z := operators[operator](x, y)
	switch {
	case errX != nil || errY != nil:
		return nil, errors.Join(errX, errY)
	case (operator == "/" || operator == "%") && y == 0:
		return nil, errors.New("division by zero")
	case aIsFloat || bIsFloat:
		return z, nil
	case max(math.Abs(x), math.Abs(y), math.Abs(z)) >= maxExact:
		return nil, errors.New("an integer reaches 2**53, the limit for arithmetic")
	default:
		return integral(z), nil
	}
}

// integral returns x as an int if it is one.
func integral(x float64) any {
	if x == math.Trunc(x) && math.Abs(x) < maxExact {
		return int(x)
	}
	return x
}

func toFloat(value any) (float64, error) {
	switch v := value.(type) {
	case int:
		return float64(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		return v, nil
	case layout:
		return 0, errors.New("want a number, got a buffer")
	default:
		return 0, fmt.Errorf("want a number, got %#v", v)
	}
}
