package schedule

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// A failure is an error, shared by all the tasks that inherit it.
type failure struct {
	err error
	// seenAt is the seenClock of when a user first got the error, or 0.
	seenAt atomic.Uint64
	// keptBy lists the devices that keep it for Sync.
	keptBy []*Scheduler
}

// seenClock ticks each time that a user is given an error.
var seenClock atomic.Uint64

func (f *failure) seen() bool { return f.seenAt.Load() != 0 }

// markSeen notes that a user gets the error, and reports whether that is the first time.
func (f *failure) markSeen() bool { return f.seenAt.CompareAndSwap(0, seenClock.Add(1)) }

// failLocked keeps only a task's first error.
func (t *Task) failLocked(err error) {
	if err != nil && t.failure == nil {
		t.failure = &failure{err: err}
	}
}

// inheritLocked takes on the first failure that is known among the task's sources.
func (t *Task) inheritLocked() {
	for _, source := range t.sources {
		if t.failure == nil && source.failure != nil {
			t.failure, t.inherited = source.failure, true
		}
	}
}

// reportLocked keeps the failure of a task that is ending until a user has seen it.
func (t *Task) reportLocked() {
	// A Go slice is spoiled only until the error is seen, so an error that was seen
	// before the task was submitted must be seen again.
	writesGoMemory := t.rareFields != nil && t.goWrites != nil
	if writesGoMemory && t.failure.seen() && t.failure.seenAt.Load() <= t.submittedAt {
		t.failure = &failure{err: t.failure.err}
	}
	d, f := t.stream.Scheduler, t.failure
	if !t.inSequence && !f.seen() && !slices.Contains(f.keptBy, d) {
		f.keptBy = append(f.keptBy, d)
		d.failures = append(makeRoom(d.failures, (*failure).seen), f)
	}
}

// result gives a user the error of a task that has ended.
func (t *Task) result() error {
	if t.failure == nil {
		return nil
	}
	t.failure.markSeen()
	if t.inherited {
		return fmt.Errorf("%w (in earlier work that this depends on)", t.failure.err)
	}
	return t.failure.err
}

func (d *Scheduler) takeUnseenError() error {
	mu.Lock()
	defer mu.Unlock()
	for len(d.failures) > 0 {
		f := d.failures[0]
		d.failures[0], d.failures = nil, d.failures[1:]
		if f.markSeen() {
			return f.err
		}
	}
	return nil
}
