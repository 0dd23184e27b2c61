package opencl

import (
	"time"
	"unsafe"
)

// spinTime is about what it costs to sleep and be woken.
const spinTime = 50 * time.Microsecond

// event is a driver.Fence and a driver.Stamp.
type event struct {
	device *device
	handle uintptr
}

func (e *event) Poll(spin bool) bool {
	// A processor needs the core that spinning would take.
	if done := e.ended(); done || !spin || !e.device.info.GPU {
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
	s := status(cl.getEventInfo.Call(e.handle, eventCommandExecutionStatus, unsafe.Sizeof(state), uintptr(unsafe.Pointer(&state)), 0))
	return s != success || state <= 0
}

func (e *event) Wait() error {
	defer e.release()
	return e.wait()
}

func (e *event) wait() error {
	return e.device.checkWait("clWaitForEvents", status(cl.waitForEvents.Call(1, uintptr(unsafe.Pointer(&e.handle)))))
}

func (e *event) release() {
	if e.handle != 0 {
		cl.releaseEvent.Fast(e.handle)
	}
}

// clock is one moment, on the host's clock and on the device's.
type clock struct {
	host   time.Time
	device int64
}

func (e *event) Time() (time.Time, error) {
	at, err := e.endTime()
	if err != nil {
		return time.Time{}, err
	}
	c, err := e.device.clock()
	return c.host.Add(time.Duration(at - c.device)), err
}

// endTime frees the event.
func (e *event) endTime() (int64, error) {
	defer e.release()
	if err := e.wait(); err != nil {
		return 0, err
	}
	at, s := answer[int64](ask(cl.getEventProfilingInfo, e.handle, profilingCommandEnd))
	return at, e.device.check("clGetEventProfilingInfo", s)
}

// readClock times a marker on an idle queue: clGetDeviceAndHostTimer needs OpenCL 2.1.
func (d *device) readClock() (clock, error) {
	handle, err := d.createQueue()
	if err != nil {
		return clock{}, err
	}
	q := &queue{device: d, handle: handle}
	defer q.Close()
	e, err := q.mark()
	if err != nil {
		return clock{}, err
	}
	at, err := e.endTime()
	return clock{time.Now(), at}, err
}
