package opencl

import (
	"fmt"

	"github.com/kernflow/kernflow/internal/op"
)

// status is what an OpenCL call returns.
type status int32

const (
	success             status = 0
	deviceNotAvailable  status = -2
	allocationFailure   status = -4
	outOfResources      status = -5
	outOfHostMemory     status = -6
	buildFailure        status = -11
	waitListFailure     status = -14
	invalidQueue        status = -36
	invalidBuildOptions status = -43
	invalidBufferSize   status = -61
	nvidiaFault         status = -9999
)

var statusNames = map[status]string{
	-1:          "CL_DEVICE_NOT_FOUND",
	-2:          "CL_DEVICE_NOT_AVAILABLE",
	-3:          "CL_COMPILER_NOT_AVAILABLE",
	-4:          "CL_MEM_OBJECT_ALLOCATION_FAILURE",
	-5:          "CL_OUT_OF_RESOURCES",
	-6:          "CL_OUT_OF_HOST_MEMORY",
	-7:          "CL_PROFILING_INFO_NOT_AVAILABLE",
	-8:          "CL_MEM_COPY_OVERLAP",
	-11:         "CL_BUILD_PROGRAM_FAILURE",
	-12:         "CL_MAP_FAILURE",
	-13:         "CL_MISALIGNED_SUB_BUFFER_OFFSET",
	-14:         "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
	-19:         "CL_KERNEL_ARG_INFO_NOT_AVAILABLE",
	-30:         "CL_INVALID_VALUE",
	-31:         "CL_INVALID_DEVICE_TYPE",
	-32:         "CL_INVALID_PLATFORM",
	-33:         "CL_INVALID_DEVICE",
	-34:         "CL_INVALID_CONTEXT",
	-35:         "CL_INVALID_QUEUE_PROPERTIES",
	-36:         "CL_INVALID_COMMAND_QUEUE",
	-37:         "CL_INVALID_HOST_PTR",
	-38:         "CL_INVALID_MEM_OBJECT",
	-42:         "CL_INVALID_BINARY",
	-43:         "CL_INVALID_BUILD_OPTIONS",
	-44:         "CL_INVALID_PROGRAM",
	-45:         "CL_INVALID_PROGRAM_EXECUTABLE",
	-46:         "CL_INVALID_KERNEL_NAME",
	-47:         "CL_INVALID_KERNEL_DEFINITION",
	-48:         "CL_INVALID_KERNEL",
	-49:         "CL_INVALID_ARG_INDEX",
	-50:         "CL_INVALID_ARG_VALUE",
	-51:         "CL_INVALID_ARG_SIZE",
	-52:         "CL_INVALID_KERNEL_ARGS",
	-53:         "CL_INVALID_WORK_DIMENSION",
	-54:         "CL_INVALID_WORK_GROUP_SIZE",
	-55:         "CL_INVALID_WORK_ITEM_SIZE",
	-57:         "CL_INVALID_EVENT_WAIT_LIST",
	-58:         "CL_INVALID_EVENT",
	-59:         "CL_INVALID_OPERATION",
	-61:         "CL_INVALID_BUFFER_SIZE",
	-63:         "CL_INVALID_GLOBAL_WORK_SIZE",
	nvidiaFault: "NVIDIA's code for an invalid memory access",
}

func (s status) String() string {
	if name, ok := statusNames[s]; ok {
		return fmt.Sprintf("%s (%d)", name, s)
	}
	return fmt.Sprintf("OpenCL error %d", s)
}

// check turns the status of a call that does not wait into an error.
func (c *context) check(call string, s status) error {
	switch s {
	case success:
		return nil
	case deviceNotAvailable, invalidQueue, waitListFailure, nvidiaFault:
		// The queues are ours and valid, until a fault makes the driver drop them.
		return c.lose(call, s)
	case allocationFailure, outOfHostMemory:
		return fmt.Errorf("%w: %s: %v", op.ErrOutOfMemory, call, s)
	}
	if lost := c.lost.Load(); lost != nil {
		return *lost
	}
	return fmt.Errorf("kernflow: %s: %s: %v", c.info.Spec, call, s)
}

// checkWait is check for a call that waits for the device. A launch that needs too
// much is refused at once, so here a lack of resources means that a kernel faulted.
func (c *context) checkWait(call string, s status) error {
	if s == outOfResources {
		return c.lose(call, s)
	}
	return c.check(call, s)
}

func (c *context) lose(call string, s status) error {
	err := fmt.Errorf("%w: %s: %s: %v; most often a kernel went out of bounds; close the device and open it again",
		op.ErrDeviceLost, c.info.Spec, call, s)
	c.lost.CompareAndSwap(nil, &err)
	return *c.lost.Load()
}
