package opencl

import (
	"runtime"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

// cl holds the functions in use, all of OpenCL 1.2, by their names in CL/cl.h. It is
// filled once, by bind.
var cl struct {
	GetPlatformIDs, GetPlatformInfo, GetDeviceIDs, GetDeviceInfo, CreateContext, ReleaseContext  dl.Func
	CreateCommandQueue, ReleaseCommandQueue, Flush, Finish                                       dl.Func
	CreateBuffer, CreateSubBuffer, ReleaseMemObject, EnqueueMapBuffer, EnqueueUnmapMemObject     dl.Func
	CreateProgramWithSource, CreateProgramWithBinary, BuildProgram, ReleaseProgram               dl.Func
	GetProgramInfo, GetProgramBuildInfo, GetKernelInfo, GetKernelArgInfo, GetKernelWorkGroupInfo dl.Func
	CreateKernel, ReleaseKernel, SetKernelArg, EnqueueNDRangeKernel                              dl.Func
	EnqueueReadBuffer, EnqueueWriteBuffer, EnqueueCopyBuffer, EnqueueFillBuffer                  dl.Func
	EnqueueMarkerWithWaitList, EnqueueBarrierWithWaitList                                        dl.Func
	WaitForEvents, GetEventInfo, GetEventProfilingInfo, ReleaseEvent                             dl.Func
}

func bind() error {
	names := map[string][]string{
		"linux":   {"libOpenCL.so.1", "libOpenCL.so"},
		"darwin":  {"/System/Library/Frameworks/OpenCL.framework/OpenCL"},
		"windows": {"OpenCL.dll"},
	}
	library, err := dl.Open(names[runtime.GOOS]...)
	if err != nil {
		return err
	}
	return library.BindFields("cl", &cl)
}

// The constants of CL/cl.h and CL/cl_ext.h, with the same names.
const (
	platformVersion = 0x0901
	platformName    = 0x0902

	deviceType              = 0x1000
	deviceVendorID          = 0x1001
	deviceMaxComputeUnits   = 0x1002
	deviceMaxWorkGroupSize  = 0x1004
	deviceMaxMemAllocSize   = 0x1010
	deviceMaxParameterSize  = 0x1017
	deviceMemBaseAddrAlign  = 0x1019
	deviceGlobalMemSize     = 0x101F
	deviceLocalMemSize      = 0x1023
	deviceAvailable         = 0x1027
	deviceCompilerAvailable = 0x1028
	deviceName              = 0x102B
	driverVersion           = 0x102D
	deviceVersion           = 0x102F
	deviceExtensions        = 0x1030
	deviceOpenCLCVersion    = 0x103D
	deviceUUID              = 0x106A

	deviceTypeCPU = 1 << 1
	deviceTypeAll = 0xFFFFFFFF

	contextPlatform        = 0x1084
	queueProfilingEnable   = 1 << 1
	memReadWrite           = 1 << 0
	memAllocHostPtr        = 1 << 4
	mapReadWrite           = 1<<0 | 1<<1
	bufferCreateTypeRegion = 0x1220

	programBinarySizes = 0x1165
	programBinaries    = 0x1166
	programKernelNames = 0x1168
	programBuildLog    = 0x1183

	kernelNumArgs              = 0x1191
	kernelWorkGroupSize        = 0x11B0
	kernelCompileWorkGroupSize = 0x11B1
	kernelLocalMemSize         = 0x11B2

	argAddressQualifier = 0x1196
	argAccessQualifier  = 0x1197
	argTypeName         = 0x1198
	argTypeQualifier    = 0x1199
	argName             = 0x119A
	argAddressGlobal    = 0x119B
	argAddressLocal     = 0x119C
	argAddressConstant  = 0x119D
	argAccessReadOnly   = 0x11A0
	argAccessReadWrite  = 0x11A2
	argTypeConst        = 1 << 0
	argTypePipe         = 1 << 3

	eventCommandExecutionStatus = 0x11D3
	profilingCommandEnd         = 0x1283
)

// query is a call of a clGet…Info function, less the place for the answer.
type query struct {
	get  dl.Func
	args []uintptr
}

func ask(get dl.Func, args ...uintptr) query { return query{get, args} }

// into writes up to room bytes of the answer, and returns the size of all of it.
func (q query) into(answer unsafe.Pointer, room uintptr) (uintptr, status) {
	var pins runtime.Pinner
	defer pins.Unpin()
	size := new(uintptr)
	pins.Pin(size)
	if answer != nil {
		pins.Pin(answer)
	}
	s := status(q.get.Fast(append(q.args, room, uintptr(answer), uintptr(unsafe.Pointer(size)))...))
	return *size, s
}

// text returns the answer, or "" if there is none.
func (q query) text() string {
	size, s := q.into(nil, 0)
	if s != success || size == 0 {
		return ""
	}
	buffer := make([]byte, size)
	q.into(unsafe.Pointer(&buffer[0]), size)
	return dl.BufferString(buffer)
}

func answer[T any](q query) (T, status) {
	var value T
	_, s := q.into(unsafe.Pointer(&value), unsafe.Sizeof(value))
	return value, s
}

// value returns the answer, or zero if there is none.
func value[T any](q query) T {
	v, _ := answer[T](q)
	return v
}

// list calls clGetPlatformIDs or clGetDeviceIDs, which fail when they find nothing.
func list(get dl.Func, args ...uintptr) []uintptr {
	const most = 256
	ids := new([most]uintptr)
	// The count has 32 bits, and lands in the low half of the size.
	count, s := ask(get, args...).into(unsafe.Pointer(ids), most)
	if s != success {
		return nil
	}
	return ids[:min(count, most)]
}
