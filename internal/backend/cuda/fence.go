package cuda

import (
	"runtime"
	"time"
)

// Fences are polled. An event that can wake a thread is slower to record, and
// the driver's own wait spins for ever.
const (
	// pollSpin is how long Poll may busy-wait.
	pollSpin = 200 * time.Microsecond
	// After waitSpin, Wait sleeps between polls; a nap is then a small part of it.
	waitSpin = 40 * time.Millisecond
	waitNap  = 500 * time.Microsecond
	// Until then it pauses for this fraction of the time that has passed, which
	// leaves the driver's locks to the threads that submit work.
	waitPauseDivisor = 256
)

type fence struct {
	device *device
	event  uintptr
	// state is notReady until the event has passed or failed.
	state result
}

func (d *device) newFence() (*fence, error) {
	event, err := d.newEvent(eventDisableTiming)
	return &fence{device: d, event: event}, err
}

func (d *device) mark(stream uintptr) (*fence, error) {
	f, err := d.fences.Get()
	if err != nil {
		return nil, err
	}
	if err := d.record(f.event, stream); err != nil {
		d.fences.Put(f)
		return nil, err
	}
	f.state = notReady
	return f, nil
}

// finish waits for all that stream has been given.
func (d *device) finish(stream uintptr) error {
	f, err := d.mark(stream)
	if err != nil {
		return err
	}
	return f.Wait()
}

func (f *fence) passed() bool {
	if f.state == notReady {
		f.state = result(f.device.hot(&f.device.eventsBind, cu.eventQuery, f.event))
	}
	return f.state != notReady
}

func (f *fence) Poll(spin bool) bool {
	if !f.passed() && spin {
		// Reading the clock at every poll would make each answer later.
		for start, polls := time.Now(), 1; !f.passed() && (polls%32 != 0 || time.Since(start) < pollSpin); {
			polls++
		}
	}
	return f.state != notReady
}

func (f *fence) Wait() error {
	if !f.passed() {
		for start := time.Now(); !f.passed(); {
			pause(start)
		}
	}
	d, err := f.device, check("waiting for the GPU", uintptr(f.state))
	if d.prints.Load() {
		f.flushPrints()
	}
	d.fences.Put(f)
	return err
}

func pause(start time.Time) {
	waited := time.Since(start)
	if waited > waitSpin {
		time.Sleep(waitNap)
		return
	}
	runtime.Gosched()
	for until := waited + waited/waitPauseDivisor; waited < until; {
		waited = time.Since(start)
	}
}

// flushPrints writes out what kernels have printed. The driver hands it to C's
// stdout when it synchronises, not when it is polled, and Go exits without
// flushing that.
func (f *fence) flushPrints() {
	f.device.call(cu.eventSynchronize, f.event)
	if cu.fflush != 0 {
		cu.fflush.Fast(0)
	}
}
