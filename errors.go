package kernflow

import "github.com/kernflow/kernflow/internal/op"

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

// CompileError reports source that does not compile. Its Log field has all that
// the compiler printed, and its Diagnostics field the same as a [Diagnostic] each.
type CompileError = op.CompileError

// Diagnostic is one message of a compiler: its File, Line, Column, Severity and
// Message. The file and line are the user's own.
type Diagnostic = op.Diagnostic

// ArgumentError reports an argument that an op cannot take: the Kernel, the
// Param, and in words what it would Want and what it Got.
type ArgumentError = op.ArgumentError

// BoundsError reports, under [WithChecks], an index that is out of range in a
// [For] kernel: the Kernel, the Param, the Index and the Len.
type BoundsError = op.BoundsError
