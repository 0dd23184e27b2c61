package kernflow

import (
	"context"

	"github.com/kernflow/kernflow/internal/lower"
)

// Scope gives a [Dynamic] function the values that variables have for one Do.
type Scope lower.Reader

func (s *Scope) content(v *lower.Var) *lower.Content {
	if s == nil {
		return v.Current()
	}
	return (*lower.Reader)(s).Get(v)
}

// Binding is a variable's value for one launch; see [Graph.With].
type Binding struct{ binding lower.Binding }

// Var is a value that may change between launches. Any number of graphs may share it.
type Var[T any] struct{ v lower.Var }

// NewVar returns a variable. A kernel can take it if T is a number, or an array or
// struct of numbers; a [Dynamic] can read any T. For a buffer use [NewBufferVar].
func NewVar[T any](name string, value T) *Var[T] {
	v := &Var[T]{lower.Var{Name: name}}
	v.v.Init(scalarContent(value))
	return v
}

func scalarContent(value any) lower.Content {
	content := lower.Content{Go: value}
	setScalar(&content.Value, value)
	return content
}

func (v *Var[T]) operand() lower.Operand {
	if v == nil {
		return nil
	}
	return &v.v
}

// Set gives the variable a value for every later Do. It never waits, and launches
// already submitted keep theirs.
func (v *Var[T]) Set(value T) { v.v.Set(scalarContent(value)) }

// Get returns the variable's value. s is nil outside a [Dynamic].
func (v *Var[T]) Get(s *Scope) T {
	value, _ := s.content(&v.v).Go.(T)
	return value
}

// Is returns the binding of the variable to value.
func (v *Var[T]) Is(value T) Binding {
	content := scalarContent(value)
	return Binding{lower.Binding{Var: &v.v, Content: &content}}
}

// Busy reports whether some launch that uses the variable is unfinished.
func (v *Var[T]) Busy() bool { return v.v.Launches.Busy() }

// Wait waits for the launches that use the variable. Their errors stay with their
// futures.
func (v *Var[T]) Wait(ctx context.Context) error { return v.v.Launches.Wait(ctx) }

// BufferVar is memory that may be another buffer, of any length, at each launch.
type BufferVar[T any] struct{ v Var[*Buffer[T]] }

// NewBufferVar returns a variable that holds b, which may be nil until the first launch.
func NewBufferVar[T any](name string, b *Buffer[T]) *BufferVar[T] {
	v := &BufferVar[T]{Var[*Buffer[T]]{lower.Var{Name: name, Memory: true}}}
	v.v.v.Init(b.content())
	return v
}

func (b *Buffer[T]) content() lower.Content {
	if b == nil {
		return lower.Content{}
	}
	return lower.Content{Go: b, Buffer: b.memory}
}

func (*BufferVar[T]) holds(T) {}

func (v *BufferVar[T]) operand() lower.Operand {
	if v == nil {
		return nil
	}
	return v.v.operand()
}

// Set is as [Var.Set].
func (v *BufferVar[T]) Set(b *Buffer[T]) { v.v.v.Set(b.content()) }

// Get is as [Var.Get].
func (v *BufferVar[T]) Get(s *Scope) *Buffer[T] { return v.v.Get(s) }

// Is is as [Var.Is].
func (v *BufferVar[T]) Is(b *Buffer[T]) Binding {
	content := b.content()
	return Binding{lower.Binding{Var: &v.v.v, Content: &content}}
}

// Busy is as [Var.Busy].
func (v *BufferVar[T]) Busy() bool { return v.v.Busy() }

// Wait is as [Var.Wait].
func (v *BufferVar[T]) Wait(ctx context.Context) error { return v.v.Wait(ctx) }
