package opencl

import (
	"runtime"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

// cl holds the functions in use, all of OpenCL 1.2. It is filled once, by bind.
var cl struct {
	getPlatformIDs, getPlatformInfo, getDeviceIDs, getDeviceInfo       dl.Func
	createContext, releaseContext                                      dl.Func
	createQueue, releaseQueue, flush, finish                           dl.Func
	createBuffer, createSubBuffer, releaseMem                          dl.Func
	createFromSource, createFromBinary, buildProgram, releaseProgram   dl.Func
	getProgramInfo, getBuildInfo                                       dl.Func
	createKernel, releaseKernel, setArg                                dl.Func
	getKernelInfo, getArgInfo, getGroupInfo                            dl.Func
	launch, read, write, copy, fill, mapBuffer, unmap, marker, barrier dl.Func
	waitForEvents, getEventInfo, getEventProfilingInfo, releaseEvent   dl.Func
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
	return library.Bind(map[string]*dl.Func{
		"clGetPlatformIDs":             &cl.getPlatformIDs,
		"clGetPlatformInfo":            &cl.getPlatformInfo,
		"clGetDeviceIDs":               &cl.getDeviceIDs,
		"clGetDeviceInfo":              &cl.getDeviceInfo,
		"clCreateContext":              &cl.createContext,
		"clReleaseContext":             &cl.releaseContext,
		"clCreateCommandQueue":         &cl.createQueue,
		"clReleaseCommandQueue":        &cl.releaseQueue,
		"clFlush":                      &cl.flush,
		"clFinish":                     &cl.finish,
		"clCreateBuffer":               &cl.createBuffer,
		"clCreateSubBuffer":            &cl.createSubBuffer,
		"clReleaseMemObject":           &cl.releaseMem,
		"clCreateProgramWithSource":    &cl.createFromSource,
		"clCreateProgramWithBinary":    &cl.createFromBinary,
		"clBuildProgram":               &cl.buildProgram,
		"clReleaseProgram":             &cl.releaseProgram,
		"clGetProgramInfo":             &cl.getProgramInfo,
		"clGetProgramBuildInfo":        &cl.getBuildInfo,
		"clCreateKernel":               &cl.createKernel,
		"clReleaseKernel":              &cl.releaseKernel,
		"clSetKernelArg":               &cl.setArg,
		"clGetKernelInfo":              &cl.getKernelInfo,
		"clGetKernelArgInfo":           &cl.getArgInfo,
		"clGetKernelWorkGroupInfo":     &cl.getGroupInfo,
		"clEnqueueNDRangeKernel":       &cl.launch,
		"clEnqueueReadBuffer":          &cl.read,
		"clEnqueueWriteBuffer":         &cl.write,
		"clEnqueueCopyBuffer":          &cl.copy,
		"clEnqueueFillBuffer":          &cl.fill,
		"clEnqueueMapBuffer":           &cl.mapBuffer,
		"clEnqueueUnmapMemObject":      &cl.unmap,
		"clEnqueueMarkerWithWaitList":  &cl.marker,
		"clEnqueueBarrierWithWaitList": &cl.barrier,
		"clWaitForEvents":              &cl.waitForEvents,
		"clGetEventInfo":               &cl.getEventInfo,
		"clGetEventProfilingInfo":      &cl.getEventProfilingInfo,
		"clReleaseEvent":               &cl.releaseEvent,
	})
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

// into returns the size of the whole answer.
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
