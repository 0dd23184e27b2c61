package fakedevice

import (
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// Queue is a queue of a Device, whose mutex guards it. A fence passes once all that
// is before it has run.
type Queue struct {
	device *Device
	number int

	// entries holds all that the queue has accepted, of which the first next have run.
	entries      []entry
	next         int
	held, closed bool

	log      []string
	given    []op.Work
	fences   int
	fenceErr error
}

// An entry is work or, without that, a wait for the first count entries of other.
type entry struct {
	work *op.Work
	// upload is a copy of an upload's bytes, which the caller may reuse after Submit.
	upload []byte
	other  *Queue
	count  int
}

// Hold keeps the queue from running work, and so its fences from passing.
func (q *Queue) Hold() {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	q.held = true
}

// Release undoes Hold.
func (q *Queue) Release() {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	q.held = false
	q.device.advance()
}

// Step runs one piece of work of a held queue, and reports whether any could run.
func (q *Queue) Step() bool {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	defer q.device.advance()
	return q.runNext(true)
}

// FailFence makes the next Wait for one of the queue's fences return err.
func (q *Queue) FailFence(err error) {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	q.fenceErr = err
}

// Log lists the calls of Submit, by the Name of their work, and those of After, as
// "after queue N". It includes calls that failed.
func (q *Queue) Log() []string {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	return slices.Clone(q.log)
}

// Given returns copies of the work of all calls of Submit.
func (q *Queue) Given() []op.Work {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	return slices.Clone(q.given)
}

// Fences counts the calls of Mark.
func (q *Queue) Fences() int {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	return q.fences
}

// Submit follows the work's Script.
func (q *Queue) Submit(w *op.Work) error {
	d, name := q.device, Name(w)
	if accepted := d.scriptOf(w).Accepted; accepted != nil {
		<-accepted
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	q.log = append(q.log, name)
	q.given = append(q.given, *w)
	if script := d.scripts[name]; len(script.SubmitErrs) > 0 {
		err := script.SubmitErrs[0]
		script.SubmitErrs = script.SubmitErrs[1:]
		d.scripts[name] = script
		if err != nil {
			return err
		}
	}
	e := entry{work: w}
	if w.Transfer != nil && !w.Transfer.Download {
		e.upload = slices.Clone(w.Transfer.Host)
	}
	q.entries = append(q.entries, e)
	d.advance()
	return nil
}

// After makes later work wait for all that other has been given.
func (q *Queue) After(other op.Queue) error {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	o := other.(*Queue)
	q.log = append(q.log, fmt.Sprintf("after queue %d", o.number))
	q.entries = append(q.entries, entry{other: o, count: len(o.entries)})
	q.device.advance()
	return nil
}

// Mark returns a fence behind all that the queue has been given.
func (q *Queue) Mark() (op.Fence, error) {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	q.fences++
	return fence{q, len(q.entries)}, nil
}

// Native is unsupported.
func (q *Queue) Native(func(uintptr, func(op.Range) (uintptr, error)) error) error {
	return op.ErrUnsupported
}

// Close panics unless the queue is open and idle.
func (q *Queue) Close() error {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	if q.closed || q.next < len(q.entries) {
		panic("fakedevice: Close of a queue that is closed or busy")
	}
	q.closed = true
	return nil
}

// advance runs all that can run, and wakes those who wait for fences. It needs d.mu.
func (d *Device) advance() {
	for moved := true; moved; {
		moved = slices.ContainsFunc(d.queues, func(q *Queue) bool { return q.runNext(!q.held) })
	}
	d.progress.Broadcast()
}

// runNext reports whether it could get past the next entry. It needs the device's mutex.
func (q *Queue) runNext(mayWork bool) bool {
	if q.next == len(q.entries) {
		return false
	}
	e := q.entries[q.next]
	switch {
	case e.work != nil && mayWork:
		q.device.run(e)
	case e.work != nil, e.other.next < e.count:
		return false
	}
	q.next++
	return true
}

// run needs d.mu.
func (d *Device) run(e entry) {
	w := e.work
	d.ran = append(d.ran, Name(w))
	w.Err = d.scripts[Name(w)].RunErr
	if w.Timing != op.Untimed {
		w.Spans = make([]op.Span, 1)
	}
	switch t := w.Transfer; {
	case t == nil:
	case t.Download:
		copy(t.Host, d.bytes(t.Device))
	default:
		copy(d.bytes(t.Device), e.upload)
	}
}

// A fence stands behind the first count entries of its queue.
type fence struct {
	queue *Queue
	count int
}

func (f fence) Poll(bool) bool {
	f.queue.device.mu.Lock()
	defer f.queue.device.mu.Unlock()
	return f.queue.next >= f.count
}

func (f fence) Wait() error {
	q := f.queue
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	for q.next < f.count {
		q.device.progress.Wait()
	}
	err := q.fenceErr
	q.fenceErr = nil
	return err
}
