package schedule

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// A failure is an error, shared by all the tasks that inherit it.
type failure struct {
	err error
	// seenAt is the count of sightings when a user first got the error, or 0.
	seenAt atomic.Uint64
	// reported lists the devices that keep it for Sync.
	reported []*Scheduler
}

// sightings counts the times that a user has been given an error.
var sightings atomic.Uint64

func (f *failure) seen() bool { return f.seenAt.Load() != 0 }

// see notes that a user gets the error, and reports whether that is the first time.
func (f *failure) see() bool { return f.seenAt.CompareAndSwap(0, sightings.Add(1)) }

func (t *Task) fail(err error) {
	if err != nil && t.failure == nil {
		t.failure = &failure{err: err}
	}
}

func (t *Task) inherit() {
	for _, source := range t.sources {
		if t.failure == nil && source.failure != nil {
			t.failure, t.inherited = source.failure, true
		}
	}
}

// publish makes sure that the failure of a task that is ending reaches its user.
func (t *Task) publish() {
	// A Go slice is spoiled only until the error is seen, so an error that was seen
	// before the task was submitted must be seen again.
	if at := t.failure.seenAt.Load(); at != 0 && t.extras != nil && t.written != nil && at <= t.sightings {
		t.failure = &failure{err: t.failure.err}
	}
	if !t.inner {
		t.stream.Scheduler.report(t.failure)
	}
}

func (t *Task) result() error {
	if t.failure == nil {
		return nil
	}
	t.failure.see()
	if t.inherited {
		return fmt.Errorf("%w (in earlier work that this depends on)", t.failure.err)
	}
	return t.failure.err
}

// report keeps a failure until somebody has seen it.
func (d *Scheduler) report(f *failure) {
	if !f.seen() && !slices.Contains(f.reported, d) {
		f.reported, d.failures = append(f.reported, d), append(makeRoom(d.failures, (*failure).seen), f)
	}
}

func (d *Scheduler) unseen() error {
	mu.Lock()
	defer mu.Unlock()
	for len(d.failures) > 0 {
		f := d.failures[0]
		d.failures[0], d.failures = nil, d.failures[1:]
		if f.see() {
			return f.err
		}
	}
	return nil
}
