package kernflow

import (
	"fmt"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// Native gives a CUDA library what it needs to work on a device's memory. It is
// valid only during the call that it is passed to.
type Native struct{ native lower.Native }

// Stream returns the CUstream to put work on.
func (n *Native) Stream() uintptr { return n.native.Stream }

// Capturing reports whether the stream is being captured into a graph, in which
// case nothing may wait for it.
func (n *Native) Capturing() bool { return n.native.Capturing }

// Pointer returns the device address of memory. Inside a [Capture] the memory must
// be among its uses.
func (n *Native) Pointer(memory any) (uintptr, error) {
	memory, _ = unwrap(memory)
	if arg, ok := memory.(argument); ok && arg.operand() != nil {
		pointer, err := n.native.Pointer(arg.operand())
		return pointer, publicError(err)
	}
	return 0, &ArgumentError{Kernel: "Pointer", Want: "device memory", Got: fmt.Sprintf("%T", memory)}
}

// Native waits for the device's earlier work, calls fn with the device's context
// current, and waits for what fn has put on its stream. It needs a local CUDA device.
func (d *Device) Native(fn func(*Native) error) error {
	return publicError(d.dispatcher.Native(func(n lower.Native) error { return fn(&Native{n}) }))
}

// Capture makes a step of the calls that fn puts on a stream. In a graph they are
// captured once, and again after one of uses changes: memory that is rebound, or a
// [Var] that is set. Memory counts as read and written, unless it is marked
// [ReadOnly]. It needs a local CUDA device.
//
// The calls must not allocate, so give a library a workspace, and list it in uses.
//
// fn may run after Do has returned. To give it a variable's value as of that Do,
// read the variable in a [Dynamic] that returns the Capture.
func Capture(name string, fn func(*Native) error, uses ...any) Op {
	list, scalars, err := usesOf(name, uses)
	capture := &exprOp{Kind: lower.DeviceOp, Op: op.Op{Kind: op.CaptureOp}, Err: err, Detail: &lower.Detail{
		Name: name, Uses: list, Capture: func(n lower.Native) error { return fn(&Native{n}) },
	}}
	return reading(scalars, capture)
}
