package kernflow

import (
	"errors"

	"github.com/kernflow/kernflow/internal/op"
)

// Errors to test for with [errors.Is].
var (
	// ErrNoDevice means that the device, or its driver, is not on this machine.
	ErrNoDevice = op.ErrNoDevice
	// ErrClosed means that a device, stream, buffer or graph was used after Close.
	ErrClosed = op.ErrClosed
	// ErrOutOfMemory means that an allocation failed. The device stays usable.
	ErrOutOfMemory = op.ErrOutOfMemory
	// ErrDeviceLost means that the device can run no more work, as after a fault
	// in a CUDA kernel or the loss of a remote device's server. Close the device
	// and open another; a local CUDA GPU needs a new process.
	ErrDeviceLost = op.ErrDeviceLost
	// ErrUnsupported means that the device, or this machine, lacks a feature or a
	// compiler.
	ErrUnsupported = op.ErrUnsupported
)

// CompileError reports source that does not compile.
type CompileError struct {
	// Log is all that the compiler printed, and Diagnostics the same, parsed.
	Log         string
	Diagnostics []Diagnostic
}

// Error lists the first errors, or gives the log if it names none.
func (e *CompileError) Error() string { return op.Twin[op.CompileError](e).Error() }

// Diagnostic is one message of a compiler.
type Diagnostic struct {
	// File and Line are the user's own. Line and Column are 0 when not known.
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Severity is "error" or "warning".
	Severity string `json:"severity"`
	Message  string `json:"message"`
}

// String formats the diagnostic as file:line: severity: message.
func (d Diagnostic) String() string { return op.Diagnostic(d).String() }

// ArgumentError reports an argument that an op cannot take.
type ArgumentError struct {
	// Kernel names the kernel or the op. Param is empty if no one parameter is at fault.
	Kernel, Param string
	// Want says in words what it would take, and Got what it was given.
	Want, Got string
}

// Error names the kernel and the parameter, and says what each side has.
func (e *ArgumentError) Error() string { return (*op.ArgumentError)(e).Error() }

// BoundsError reports, under [WithChecks], an index that is out of range in a [For] kernel.
type BoundsError struct {
	// Kernel and Param name the kernel and the array.
	Kernel, Param string
	// Index is the index that was used, and Len the array's length.
	Index, Len int64
}

// Error names the kernel, the array, the index and the length.
func (e *BoundsError) Error() string { return (*op.BoundsError)(e).Error() }

// publicError gives the errors above in place of their internal twins, however deep err
// wraps them. Every error from an internal package that may hold one passes through it.
func publicError(err error) error {
	switch e := err.(type) { //nolint:errorlint // This walks the tree itself.
	case *op.CompileError:
		return op.Twin[CompileError](e)
	case *op.ArgumentError:
		return (*ArgumentError)(e)
	case *op.BoundsError:
		return (*BoundsError)(e)
	case interface{ Unwrap() error }:
		if holdsTwin(err) {
			return wrapper{err}
		}
	case interface{ Unwrap() []error }:
		if holdsTwin(err) {
			return joined{err}
		}
	}
	return err
}

func holdsTwin(err error) bool {
	return errors.As(err, new(*op.CompileError)) || errors.As(err, new(*op.ArgumentError)) ||
		errors.As(err, new(*op.BoundsError))
}

// A wrapper is an error with one cause, and a joined one with several, which they make
// public. They are values, so that two of one error are equal.
type (
	wrapper struct{ err error }
	joined  struct{ err error }
)

func (w wrapper) Error() string { return w.err.Error() }
func (w wrapper) Unwrap() error { return publicError(errors.Unwrap(w.err)) }

func (j joined) Error() string { return j.err.Error() }
func (j joined) Unwrap() (causes []error) {
	for _, cause := range j.err.(interface{ Unwrap() []error }).Unwrap() {
		causes = append(causes, publicError(cause))
	}
	return causes
}
