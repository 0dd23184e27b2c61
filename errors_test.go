package kernflow

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
)

// layout describes a type by its fields' names, offsets and kinds, all the way down.
func layout(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "[]" + layout(t.Elem())
	case reflect.Struct:
		text := "{"
		for f := range t.Fields() {
			text += fmt.Sprintf("%s@%d %s; ", f.Name, f.Offset, layout(f.Type))
		}
		return text + "}"
	default:
		return t.String()
	}
}

// The compiler checks the other twins, which are converted without op.Twin.
func TestTwinsHaveOneLayout(t *testing.T) {
	for public, internal := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[DeviceInfo]():   reflect.TypeFor[op.DeviceInfo](),
		reflect.TypeFor[CompileError](): reflect.TypeFor[op.CompileError](),
	} {
		if got, want := layout(internal), layout(public); got != want {
			t.Errorf("%v is %s, and its twin %s", internal, got, want)
		}
	}
}

func TestPublicErrorKeepsTextCausesAndIdentity(t *testing.T) {
	compile := &op.CompileError{Diagnostics: []op.Diagnostic{{File: "k", Line: 3, Severity: "error", Message: "no"}}}
	argument := fmt.Errorf("%w (in g)", &op.ArgumentError{Kernel: "k", Param: "x"})
	all := errors.Join(compile, fmt.Errorf("%w again", argument), &op.BoundsError{Index: 7}, ErrClosed)

	err := publicError(all)
	if err.Error() != all.Error() || !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want %v", err, all)
	}
	if e, ok := errors.AsType[*CompileError](err); !ok || e.Diagnostics[0].Line != 3 || e.Error() != compile.Error() {
		t.Errorf("the CompileError is %v", e)
	}
	if e, ok := errors.AsType[*ArgumentError](err); !ok || e.Param != "x" {
		t.Errorf("the ArgumentError is %v", e)
	}
	if e, ok := errors.AsType[*BoundsError](err); !ok || e.Index != 7 {
		t.Errorf("the BoundsError is %v", e)
	}
	for _, cause := range []error{compile, argument} {
		if !errors.Is(err, publicError(cause)) {
			t.Errorf("the error is not its cause %v", cause)
		}
	}
	if own := fmt.Errorf("a user's: %w", ErrClosed); publicError(own) != own { //nolint:errorlint // It must be the very same.
		t.Error("an error without a twin was changed")
	}
}
