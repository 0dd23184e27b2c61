package opencl

import (
	"time"
	"unsafe"
)

// spinTime is about what it costs to sleep and be woken.
const spinTime = 50 * time.Microsecond

// event is a driver.Fence and a driver.Stamp.
type event struct {
	ctx    *context
	handle uintptr
}

func (e *event) Poll(spin bool) bool {
	// A processor needs the core that spinning would take.
	maySpin := spin && e.ctx.info.GPU
	if done := e.ended(); done || !maySpin {
		return done
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		if e.ended() {
			return true
		}
	}
	return false
}

func (e *event) ended() bool {
	// The state counts down to 0 as the command proceeds; below that it is a failure.
	var state int32
	s := status(cl.GetEventInfo.Call(e.handle, eventCommandExecutionStatus, unsafe.Sizeof(state),
		uintptr(unsafe.Pointer(&state)), 0))
	return s != success || state <= 0
}

func (e *event) Wait() error {
	defer e.release()
	return e.wait()
}

func (e *event) wait() error {
	return e.ctx.checkWait("clWaitForEvents", status(cl.WaitForEvents.Call(1, uintptr(unsafe.Pointer(&e.handle)))))
}

func (e *event) release() {
	if e.handle != 0 {
		cl.ReleaseEvent.Fast(e.handle)
	}
}

// clock is one moment, on the host's clock and on the device's.
type clock struct {
	host     time.Time
	onDevice int64
}

func (e *event) Time() (time.Time, error) {
	at, err := e.endTime()
	if err != nil {
		return time.Time{}, err
	}
	origin, err := e.ctx.clock()
	return origin.host.Add(time.Duration(at - origin.onDevice)), err
}

// endTime frees the event.
func (e *event) endTime() (int64, error) {
	defer e.release()
	if err := e.wait(); err != nil {
		return 0, err
	}
	at, s := answer[int64](ask(cl.GetEventProfilingInfo, e.handle, profilingCommandEnd))
	return at, e.ctx.check("clGetEventProfilingInfo", s)
}

// readClock times a marker on an idle queue: clGetDeviceAndHostTimer needs OpenCL 2.1.
func (c *context) readClock() (clock, error) {
	q, err := c.NewQueue()
	if err != nil {
		return clock{}, err
	}
	defer q.Close()
	fence, err := q.Mark()
	if err != nil {
		return clock{}, err
	}
	at, err := fence.(*event).endTime()
	return clock{time.Now(), at}, err
}
