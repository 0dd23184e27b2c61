package cuda

import (
	"fmt"
	"runtime"
	"structs"
	"sync"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/op"
)

// Driver versions, as cuDriverGetVersion gives them.
const (
	oldestVersion      = 12000
	edgeDataVersion    = 12030
	conditionalVersion = 12040
)

// Constants of cuda.h.
const (
	deviceMaxThreads     = 1
	deviceUnits          = 16
	deviceMajor          = 75
	deviceMinor          = 76
	deviceMaxSharedOptIn = 97

	funcMaxThreads       = 0
	funcStaticShared     = 1
	funcLocalBytes       = 3
	funcMaxDynamicShared = 8
	funcClusterWidth     = 11

	streamNonBlocking  = 1
	captureRelaxed     = 2
	eventDefault       = 0
	eventDisableTiming = 2
	hostAllocPortable  = 1

	nodeConditional  = 13
	conditionIf      = 0
	conditionWhile   = 1
	portProgrammatic = 1
	edgeProgrammatic = 1

	launchProgrammatic = 6
)

// kernelNodeParams is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNodeParams struct {
	_               structs.HostLayout
	function        uintptr
	blocks, threads [3]uint32
	sharedBytes     uint32
	arguments       uintptr
	_               [3]uintptr
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	_               structs.HostLayout
	blocks, threads [3]uint32
	sharedBytes     uint32
	stream          uintptr
	attributes      *launchAttribute
	attributeCount  uint32
}

// launchAttribute is a CUlaunchAttribute whose value is an int.
type launchAttribute struct {
	_     structs.HostLayout
	id    uint64
	value [8]uint64
}

// startEarly lets a kernel start before the one ahead of it on the stream has ended.
var startEarly = launchAttribute{id: launchProgrammatic, value: [8]uint64{1}}

// conditionalNodeParams is a CUgraphNodeParams that holds a
// CUDA_CONDITIONAL_NODE_PARAMS.
type conditionalNodeParams struct {
	_          structs.HostLayout
	nodeType   uint32
	_          [3]uint32
	handle     uint64
	kind, size uint32
	bodies     uintptr
	context    uintptr
	_          [26]uint64
}

// edgeData is CUgraphEdgeData.
type edgeData struct {
	_                      structs.HostLayout
	fromPort, toPort, kind uint8
	_                      [5]uint8
}

// cu holds the driver's functions once loadDriver has succeeded.
var cu struct {
	version int32

	init, getErrorName, getErrorString                                  dl.Func
	deviceGetCount, deviceGet, deviceGetName, deviceGetUUID             dl.Func
	deviceTotalMem, deviceGetAttribute, deviceCanAccessPeer             dl.Func
	primaryCtxRetain, primaryCtxRelease, ctxPush, ctxPop, ctxEnablePeer dl.Func

	moduleLoadData, moduleUnload, moduleGetFunction, moduleGetGlobal dl.Func
	funcGetAttribute, funcSetAttribute, launchKernel                 dl.Func

	memAlloc, memFree, memGetInfo, memHostAlloc, memFreeHost dl.Func
	copyHtoD, copyDtoH, copyDtoD, copyPeer, memset           dl.Func

	streamCreate, streamDestroy, streamQuery, streamWaitEvent, beginCapture, endCapture dl.Func
	eventCreate, eventDestroy, eventRecord, eventQuery, eventSynchronize, eventElapsed  dl.Func

	graphCreate, graphDestroy, graphGetNodes, graphAddKernel, graphAddEmpty, graphAddChild dl.Func
	graphInstantiate, graphLaunch, execDestroy, execSetKernel, execSetEnabled              dl.Func

	// These are 0 in older drivers.
	funcLoad, graphAddNode, graphAddDependencies, conditionalHandleCreate dl.Func
	// fflush is the C library's, where the driver's handle leads to it.
	fflush dl.Func
}

var requiredSymbols = map[string]*dl.Func{
	"cuInit":                            &cu.init,
	"cuGetErrorName":                    &cu.getErrorName,
	"cuGetErrorString":                  &cu.getErrorString,
	"cuDeviceGetCount":                  &cu.deviceGetCount,
	"cuDeviceGet":                       &cu.deviceGet,
	"cuDeviceGetName":                   &cu.deviceGetName,
	"cuDeviceGetUuid_v2":                &cu.deviceGetUUID,
	"cuDeviceTotalMem_v2":               &cu.deviceTotalMem,
	"cuDeviceGetAttribute":              &cu.deviceGetAttribute,
	"cuDeviceCanAccessPeer":             &cu.deviceCanAccessPeer,
	"cuDevicePrimaryCtxRetain":          &cu.primaryCtxRetain,
	"cuDevicePrimaryCtxRelease_v2":      &cu.primaryCtxRelease,
	"cuCtxPushCurrent_v2":               &cu.ctxPush,
	"cuCtxPopCurrent_v2":                &cu.ctxPop,
	"cuCtxEnablePeerAccess":             &cu.ctxEnablePeer,
	"cuModuleLoadData":                  &cu.moduleLoadData,
	"cuModuleUnload":                    &cu.moduleUnload,
	"cuModuleGetFunction":               &cu.moduleGetFunction,
	"cuModuleGetGlobal_v2":              &cu.moduleGetGlobal,
	"cuFuncGetAttribute":                &cu.funcGetAttribute,
	"cuFuncSetAttribute":                &cu.funcSetAttribute,
	"cuLaunchKernelEx":                  &cu.launchKernel,
	"cuMemAlloc_v2":                     &cu.memAlloc,
	"cuMemFree_v2":                      &cu.memFree,
	"cuMemGetInfo_v2":                   &cu.memGetInfo,
	"cuMemHostAlloc":                    &cu.memHostAlloc,
	"cuMemFreeHost":                     &cu.memFreeHost,
	"cuMemcpyHtoDAsync_v2":              &cu.copyHtoD,
	"cuMemcpyDtoHAsync_v2":              &cu.copyDtoH,
	"cuMemcpyDtoDAsync_v2":              &cu.copyDtoD,
	"cuMemcpyPeerAsync":                 &cu.copyPeer,
	"cuMemsetD8Async":                   &cu.memset,
	"cuStreamCreate":                    &cu.streamCreate,
	"cuStreamDestroy_v2":                &cu.streamDestroy,
	"cuStreamWaitEvent":                 &cu.streamWaitEvent,
	"cuStreamBeginCapture_v2":           &cu.beginCapture,
	"cuStreamEndCapture":                &cu.endCapture,
	"cuEventCreate":                     &cu.eventCreate,
	"cuEventDestroy_v2":                 &cu.eventDestroy,
	"cuEventRecord":                     &cu.eventRecord,
	"cuStreamQuery":                     &cu.streamQuery,
	"cuEventQuery":                      &cu.eventQuery,
	"cuEventSynchronize":                &cu.eventSynchronize,
	"cuEventElapsedTime":                &cu.eventElapsed,
	"cuGraphCreate":                     &cu.graphCreate,
	"cuGraphDestroy":                    &cu.graphDestroy,
	"cuGraphGetNodes":                   &cu.graphGetNodes,
	"cuGraphAddKernelNode_v2":           &cu.graphAddKernel,
	"cuGraphAddEmptyNode":               &cu.graphAddEmpty,
	"cuGraphAddChildGraphNode":          &cu.graphAddChild,
	"cuGraphInstantiateWithFlags":       &cu.graphInstantiate,
	"cuGraphLaunch":                     &cu.graphLaunch,
	"cuGraphExecDestroy":                &cu.execDestroy,
	"cuGraphExecKernelNodeSetParams_v2": &cu.execSetKernel,
	"cuGraphNodeSetEnabled":             &cu.execSetEnabled,
}

var optionalSymbols = map[string]*dl.Func{
	"cuFuncLoad":                     &cu.funcLoad,
	"cuGraphAddNode_v2":              &cu.graphAddNode,
	"cuGraphAddDependencies_v2":      &cu.graphAddDependencies,
	"cuGraphConditionalHandleCreate": &cu.conditionalHandleCreate,
	"fflush":                         &cu.fflush,
}

var libraryName = func() string {
	if runtime.GOOS == "windows" {
		return "nvcuda.dll"
	}
	return "libcuda.so.1"
}()

var loadDriver = sync.OnceValue(func() error {
	library, err := dl.Open(libraryName)
	if err == nil {
		err = initDriver(library)
	}
	if err != nil {
		return fmt.Errorf("%w: cuda needs an NVIDIA GPU and its driver, version 525 (CUDA 12) or later: %w", op.ErrNoDevice, err)
	}
	return nil
})

func initDriver(library *dl.Library) error {
	if getVersion := library.Lookup("cuDriverGetVersion"); getVersion != 0 {
		getVersion.Call(uintptr(unsafe.Pointer(&cu.version)))
	}
	if cu.version < oldestVersion {
		return fmt.Errorf("%s is for %s", library.Path, driverVersion())
	}
	if err := library.Bind(requiredSymbols); err != nil {
		return err
	}
	for name, f := range optionalSymbols {
		*f = library.Lookup(name)
	}
	var r result
	dl.KeepSignals(func() { r = result(cu.init.Fast(0)) })
	if r != success {
		return fmt.Errorf("cuInit: %w", r)
	}
	return nil
}

func driverVersion() string {
	return fmt.Sprintf("CUDA %d.%d", cu.version/1000, cu.version%1000/10)
}
