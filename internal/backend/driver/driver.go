// Package driver is the small interface that each back end implements: load
// modules, allocate, and run commands on queues. Whatever back ends share is
// written once, here or in package device.
//
// Back ends wrap op.ErrNoDevice, op.ErrOutOfMemory, op.ErrDeviceLost and
// op.ErrUnsupported in errors that say what to do. A failed call leaves the
// device usable unless it reports op.ErrDeviceLost.
package driver

import (
	"fmt"
	"time"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Backend finds and opens one kind of device. It loads its library on first use.
type Backend interface {
	// Devices lists the devices in the order of their indices. With none, it
	// fails with op.ErrNoDevice, and says what it tried and how to get one.
	Devices() ([]op.DeviceInfo, error)
	// Open opens a device. Each call gives one with a lifetime of its own.
	// build compiles, through the caller's cache, any code that the back end
	// itself needs.
	Open(index int, build BuildFunc) (Context, error)
}

// FormatUUID writes a device's UUID, so that back ends that share a GPU agree on it.
func FormatUUID(u [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// BuildFunc compiles p with the device's Compiler, or finds it in the cache, and
// passes it to load. It may be called once Open has returned.
type BuildFunc func(p *op.Program, load func(*toolchain.Binary) error) error

// Context is an open device. Every method is safe from any goroutine, on any
// thread.
type Context interface {
	Info() op.DeviceInfo
	Traits() Traits
	// Compiler returns the compiler for this device, without loading it.
	Compiler() (toolchain.Compiler, error)
	Load(b *toolchain.Binary) (Module, error)

	// Alloc returns the Base of at least one byte of memory with any content,
	// aligned to 256 bytes. It fails rather than promise memory that is not there.
	Alloc(bytes int64) (uintptr, error)
	// Free is called when no work uses the memory.
	Free(base uintptr, bytes int64)
	// AllocHost returns zeroed host memory that moves at the link's full speed.
	AllocHost(bytes int64) (data []byte, free func(), err error)
	// Write and Read move bulk data as fast as they can, beside the queues, and
	// return when it has arrived.
	Write(dst Pointer, src []byte) error
	Read(dst []byte, src Pointer) error
	// CopyFrom is Write from another device's memory. It reports false, having
	// done nothing, if the two cannot copy directly.
	CopyFrom(dst Pointer, peer Context, src Pointer, bytes int64) (bool, error)

	NewQueue() (Queue, error)
	// Close is called after all queues, graphs, modules and memory are released.
	Close() error
}

// Traits is what planning needs to know of a device.
type Traits struct {
	// Language is that of the device's programs.
	Language op.Language
	// Blocking says that any call on a Queue may wait for the device.
	Blocking bool
	// Graphs says that each Queue is a GraphQueue, and Conditionals that its
	// graphs can hold loops and branches.
	Graphs, Conditionals bool
	// Early says that graphs can start a kernel while its predecessor ends.
	Early bool
}

// Pointer is a place in device memory. Base is an address, or on OpenCL a cl_mem.
type Pointer struct {
	Base uintptr
	Off  int64
}

// Address is where p is, on a device that has addresses.
func (p Pointer) Address() uintptr { return p.Base + uintptr(p.Off) }

// Module is loaded code.
type Module interface {
	Function(sig *op.Signature) (Function, error)
	// Global returns the address of a variable.
	Global(symbol string) (uintptr, error)
	// Close is called when no work and no graph uses the module.
	Close()
}

// Function is a kernel of a Module. Several queues may launch it at once.
type Function interface {
	// MaxThreads is the size of the largest block that it can run in.
	MaxThreads() int
}

// Launch is one run of a kernel. A callee keeps none of it after it returns.
type Launch struct {
	Function Function
	// Blocks and Threads have no axis of 0, except that a Node may have no Blocks.
	//
	// A cpu kernel is a C function
	//
	//	void symbol(const void *params, int64_t first, int64_t last)
	//
	// that runs blocks first to last-1, out of Blocks[0].
	Blocks, Threads [3]uint32
	SharedBytes     uint32
	// Params holds each argument at its op.Param.Offset, and is 8-byte aligned.
	// A pointer is there as Base+Off, and local memory as its size, in 8 bytes.
	Params []byte
	// Memory holds the pointer arguments again, in order.
	Memory []Memory
}

// Memory is a pointer argument.
type Memory struct {
	Pointer
	Len     int64
	Written bool
}

// Queue runs commands in order. One goroutine at a time gives it commands; Mark
// may be called beside that.
type Queue interface {
	Launch(l *Launch) error
	// Copy is never given ranges that overlap. No command is given 0 bytes.
	Copy(dst, src Pointer, bytes int64) error
	Set(dst Pointer, value byte, bytes int64) error
	// Upload has finished with src when it returns. Both transfers are small:
	// see op.MaxQueuedTransfer.
	Upload(dst Pointer, src []byte) error
	// Download waits for the commands before it, and for its data.
	Download(dst []byte, src Pointer) error
	// After makes later commands wait for all that other has been given so far.
	After(other Queue) error
	// Mark returns a fence behind the commands given so far, and starts them.
	Mark() (Fence, error)
	// Stamp notes when the device reaches this point.
	Stamp() (Stamp, error)
	// Close is called when the queue is idle.
	Close() error
}

// Fence is a point in a Queue. Its Wait frees it.
type Fence = op.Fence

// Passed is the Fence of a queue that is idle.
var Passed Fence = passed{}

type passed struct{}

func (passed) Poll(bool) bool { return true }
func (passed) Wait() error    { return nil }

// Stamp is a reading of the device's clock.
type Stamp interface {
	// Time is called exactly once, after a later fence has passed, and frees the
	// stamp. Stamps are read in about the order they were made. The result lies
	// near the host's time, and two results differ by exact device time.
	Time() (time.Time, error)
}
