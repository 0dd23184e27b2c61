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
	events driver.Pool[uintptr]

	mu       sync.Mutex
	base     uintptr
	baseTime time.Time
}

func (c *clock) close() {
	if c.base != 0 {
		c.events.Put(c.base)
	}
	c.events.Drain()
}

type stamp struct {
	device *device
	event  uintptr
}

func (q *queue) Stamp() (driver.Stamp, error) {
	if err := q.device.startClock(); err != nil {
		return nil, err
	}
	event, err := q.device.recordTime(q.stream)
	if err != nil {
		return nil, err
	}
	return stamp{q.device, event}, nil
}

func (d *device) recordTime(stream uintptr) (uintptr, error) {
	event, err := d.clock.events.Get()
	if err != nil {
		return 0, err
	}
	if err := d.record(event, stream); err != nil {
		d.clock.events.Put(event)
		return 0, err
	}
	return event, nil
}

// startClock makes the first base: an event on an idle stream, which passes
// just before the wait for it ends.
func (d *device) startClock() error {
	c := &d.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.base != 0 {
		return nil
	}
	err := d.aside(func(stream uintptr) (err error) {
		c.base, err = d.recordTime(stream)
		return err
	})
	c.baseTime = time.Now()
	return err
}

func (s stamp) Time() (time.Time, error) {
	c := &s.device.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	var milliseconds float32
	err := s.device.do(func() error {
		return check("reading the GPU's clock", cu.eventElapsed.Call(uintptr(unsafe.Pointer(&milliseconds)), c.base, s.event))
	})
	elapsed := time.Duration(float64(milliseconds) * float64(time.Millisecond))
	at, spent := c.baseTime.Add(elapsed), s.event
	if err == nil && elapsed > rebaseAfter {
		spent, c.base, c.baseTime = c.base, s.event, at
	}
	c.events.Put(spent)
	return at, err
}
