package cuda

import (
	"sync"
	"time"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// rebaseAfter bounds the intervals that the driver is asked for. It gives
// milliseconds as a float32, which at this length is good to 32 ns.
const rebaseAfter = 500 * time.Millisecond

// clock places timed events on the host's clock, by their distance from a recent
// one whose place is known.
type clock struct {
	events driver.Pool[*fence]

	mu       sync.Mutex
	base     *fence
	baseTime time.Time
}

func (k *clock) close() {
	if k.base != nil {
		k.events.Put(k.base)
	}
	k.events.Drain()
}

func (q *queue) Stamp() (driver.Stamp, error) {
	if err := q.ctx.startClock(); err != nil {
		return nil, err
	}
	f, err := q.ctx.mark(&q.ctx.clock.events, q.stream)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// startClock makes the first base: an event on an idle stream, which passes
// just before the wait for it ends.
func (c *context) startClock() error {
	k := &c.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.base != nil {
		return nil
	}
	err := c.onIdleStream(func(stream uintptr) (err error) {
		k.base, err = c.mark(&k.events, stream)
		return err
	})
	k.baseTime = time.Now()
	return err
}

// Time makes a fence of the clock's pool a driver.Stamp.
func (f *fence) Time() (time.Time, error) {
	k := &f.ctx.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	var milliseconds float32
	err := f.ctx.callChecked("reading the GPU's clock",
		cu.EventElapsedTime, uintptr(unsafe.Pointer(&milliseconds)), k.base.event, f.event)
	elapsed := time.Duration(float64(milliseconds) * float64(time.Millisecond))
	at := k.baseTime.Add(elapsed)
	if err == nil && elapsed > rebaseAfter {
		k.events.Put(k.base)
		k.base, k.baseTime = f, at
	} else {
		k.events.Put(f)
	}
	return at, err
}
