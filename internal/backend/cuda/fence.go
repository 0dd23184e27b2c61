package cuda

import (
	"runtime"
	"time"

	"github.com/kernflow/kernflow/internal/backend/driver"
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
	ctx   *context
	event uintptr
	// state is notReady until the event has passed or failed.
	state result
}

// fencePool returns a pool of fences whose events have the given flags.
func (c *context) fencePool(flags uintptr) driver.Pool[*fence] {
	create := func() (*fence, error) {
		event, err := c.newEvent(flags)
		return &fence{ctx: c, event: event}, err
	}
	return driver.Pool[*fence]{Create: create, Destroy: func(f *fence) { c.destroyEvent(f.event) }}
}

// mark records one of the pool's fences behind all that stream has been given.
func (c *context) mark(pool *driver.Pool[*fence], stream uintptr) (*fence, error) {
	f, err := pool.Get()
	if err != nil {
		return nil, err
	}
	if err := check("recording an event", c.callUnbound(&c.eventsBind, cu.EventRecord, f.event, stream)); err != nil {
		pool.Put(f)
		return nil, err
	}
	f.state = notReady
	return f, nil
}

// finish waits for all that stream has been given.
func (c *context) finish(stream uintptr) error {
	f, err := c.mark(&c.fences, stream)
	if err != nil {
		return err
	}
	return f.Wait()
}

func (f *fence) passed() bool {
	if f.state == notReady {
		f.state = result(f.ctx.callUnbound(&f.ctx.eventsBind, cu.EventQuery, f.event))
	}
	return f.state != notReady
}

func (f *fence) Poll(spin bool) bool {
	if passed := f.passed(); passed || !spin {
		return passed
	}
	start := time.Now()
	for polls := 1; !f.passed(); polls++ {
		// Reading the clock at every poll would make each answer later.
		if polls%32 == 0 && time.Since(start) >= pollSpin {
			return false
		}
	}
	return true
}

func (f *fence) Wait() error {
	if !f.passed() {
		for start := time.Now(); !f.passed(); {
			pause(start)
		}
	}
	err := check("waiting for the GPU", uintptr(f.state))
	if f.ctx.prints.Load() {
		f.flushPrints()
	}
	f.ctx.fences.Put(f)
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
	f.ctx.call(cu.EventSynchronize, f.event)
	if cu.fflush != 0 {
		cu.fflush.Fast(0)
	}
}
