package kernflow

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// An argument is memory or a variable. Its operand is nil if it is a nil pointer.
type argument interface{ operand() lower.Operand }

type readOnly struct{ memory any }

// ReadOnly marks memory as only read: a pointer that its kernel's author forgot to
// mark const, or an entry in a list of uses.
func ReadOnly(memory any) any {
	memory, _ = unwrap(memory)
	return readOnly{memory}
}

func unwrap(x any) (inner any, isReadOnly bool) {
	if r, ok := x.(readOnly); ok {
		return r.memory, true
	}
	return x, false
}

// LocalMemory is the argument for an OpenCL local pointer.
type LocalMemory struct{ bytes int64 }

// Local returns local memory of n elements for each work-group.
func Local[T any](n int) LocalMemory {
	return LocalMemory{int64(n) * int64(reflect.TypeFor[T]().Size())}
}

func withArguments(e *lower.Expr, args []any) Op {
	for i, arg := range args {
		v := &e.Op.Args[i]
		arg, isReadOnly := unwrap(arg)
		switch arg := arg.(type) {
		case argument:
			e.Set(i, arg.operand())
		case *lower.Slice:
			e.Set(i, arg)
		case LocalMemory:
			v.Kind, v.Len = op.LocalValue, arg.bytes
		default:
			setScalar(v, arg)
		}
		v.ReadOnly = isReadOnly
		unusable := v.Kind == 0 && e.Operands[i] == nil
		if unusable && e.Err == nil {
			e.Err = badArgument(e, i, arg)
		}
	}
	return (*exprOp)(e)
}

func badArgument(e *lower.Expr, i int, arg any) error {
	var p op.Param
	if params := e.Op.Params(nil); i < len(params) {
		p = params[i]
	}
	got := fmt.Sprintf("a %T", arg)
	if _, ok := arg.(argument); ok || arg == nil {
		got = "nil"
	}
	const want = "a number, a struct of numbers, a Var or device memory"
	return &ArgumentError{Kernel: e.Label(), Param: p.Label(i), Want: want, Got: got}
}

// usesOf reads a list of uses. It returns the variables that hold scalars apart.
func usesOf(name string, list []any) (uses []lower.Declaration, scalars []*lower.Var, err error) {
	for _, x := range list {
		x, isReadOnly := unwrap(x)
		var o lower.Operand
		if arg, ok := x.(argument); ok {
			o = arg.operand()
		} else if host, ok := x.(interface{ bytes() *lower.Slice }); ok {
			o = host.bytes()
		} else if slice := goMemory(x); slice != nil {
			o = slice
		}
		if v, ok := o.(*lower.Var); ok && !v.Memory {
			scalars = append(scalars, v)
		} else if o != nil {
			uses = append(uses, lower.Declaration{Operand: o, ReadOnly: isReadOnly})
		} else {
			want, got := "device memory, a Go slice or a pointer", fmt.Sprintf("%T %[1]v", x)
			err = errors.Join(err, &ArgumentError{Kernel: name, Param: "uses", Want: want, Got: got})
		}
	}
	return uses, scalars, err
}
