package schedule

import (
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// Use is a task's use of the bytes from Lo to Hi: offsets in Memory or, if that is
// nil, addresses of Go memory.
type Use struct {
	Memory *Allocation
	Lo, Hi int64
	Access op.Access
	// Go points to the Go memory that a write is of.
	Go *byte
}

// Event names the latest task that recorded it.
type Event struct {
	Name   string
	latest *Task
}

// Latest returns the task that last recorded e.
func (e *Event) Latest() (*Task, error) {
	mu.Lock()
	defer mu.Unlock()
	return e.latestLocked()
}

func (e *Event) latestLocked() (*Task, error) {
	if e.latest == nil {
		return nil, fmt.Errorf("kernflow: no Record of event %q has been submitted", e.Name)
	}
	return e.latest, nil
}

// isStale reports whether a user of some bytes has ended without spoiling them.
func isStale(t *Task, wrote bool) bool { return t.isDone() && (!wrote || t.failure == nil) }

// hostHazards orders the uses of Go memory. A Go slice is its owner's again, and
// no longer spoiled, once they have seen the error.
var hostHazards = hazard.Tracker[*Task]{Stale: func(t *Task, wrote bool) bool {
	return t.isDone() && (!wrote || t.failure == nil || t.failure.seen())
}}

// HostUsers returns a task that stands for those that a use of Go memory must wait for.
func HostUsers(u Use) *Task {
	mu.Lock()
	defer mu.Unlock()
	var users []*Task
	writes := u.Access.Writes()
	hostHazards.Conflicts(u.Lo, u.Hi, writes, func(c hazard.Conflict[*Task]) { users = append(users, c.User) })
	return Join(users...)
}

// orderLocked makes t depend on all that its request must come after.
func (t *Task) orderLocked(r *Request) {
	d, uses := t.stream.Scheduler, r.Uses
	for _, e := range r.Awaits {
		latest, err := e.latestLocked()
		if err != nil {
			t.failLocked(err)
			uses = nil
			continue
		}
		t.followLocked(latest, inheritsFailure)
	}
	for _, before := range r.After {
		for _, part := range before.leaves() {
			t.followLocked(part, inheritsFailure)
		}
	}
	if d.barrier != nil && !r.Aside {
		t.followLocked(d.barrier, orderOnly)
	}
	if r.AfterAll {
		d.frontierLocked(func(before *Task) { t.followLocked(before, orderOnly) })
		clear(d.unqueued) // From now on t stands for them in the frontier.
	}
	for i := range uses {
		t.useLocked(&uses[i])
	}
	if r.BeforeAll {
		d.barrier = t
	}
	for _, e := range r.Records {
		e.latest = t
	}
}

// useLocked makes t follow the earlier tasks that u conflicts with, and records u.
func (t *Task) useLocked(u *Use) {
	reads, writes := u.Access.Reads(), u.Access.Writes()
	// No queue orders the uses of Go memory.
	hazards, how := &hostHazards, needsEnd
	if a := u.Memory; a != nil {
		if err := a.errLocked(); err != nil {
			t.failLocked(err)
			return
		}
		hazards, how = &a.hazards, orderOnly
		if u.Lo == u.Hi {
			// Work on no bytes still needs the memory to exist, so it reads one past the end.
			hazards.Record(a.Bytes, a.Bytes+1, false, t)
		}
		t.countOnDeviceLocked(a.Scheduler)
	} else if writes {
		t.rareLocked().submittedAt = seenClock.Load()
		t.goWrites = append(t.goWrites, u.Go)
	}
	hazards.Conflicts(u.Lo, u.Hi, writes, func(c hazard.Conflict[*Task]) {
		switch {
		case hazards.Stale(c.User, c.Wrote):
		case reads && c.Wrote:
			t.followLocked(c.User, how|inheritsFailure)
		default:
			t.followLocked(c.User, how)
		}
	})
	hazards.Record(u.Lo, u.Hi, writes, t)
}

// countOnDeviceLocked makes a host task count as work of another device too.
func (t *Task) countOnDeviceLocked(d *Scheduler) {
	if d == t.stream.Scheduler || !t.onHost() || slices.Contains(t.otherDevices, d) {
		return
	}
	t.otherDevices = append(t.otherDevices, d)
	d.unqueued[t] = struct{}{}
	d.unfinished++
	if d.barrier != nil {
		t.followLocked(d.barrier, orderOnly)
	}
}

// A dependence says what a task needs of one that it comes after, besides the order.
type dependence uint8

const (
	orderOnly       dependence = 0
	inheritsFailure dependence = 1 << iota // it fails if that one does
	needsEnd                               // the host must see that one end first
)

// followLocked makes t come after before. Where queues can keep that order, t need not
// wait until before ends: only until it is queued on t's stream, or issued on another.
func (t *Task) followLocked(before *Task, how dependence) {
	if before == t {
		return
	}
	state := before.state.Load()
	mayFail := state != done || before.failure != nil
	if how&inheritsFailure != 0 && mayFail {
		t.sources = appendUnlessLast(t.sources, before)
	}
	switch {
	case state == done:
	case how&needsEnd != 0, t.onHost(), before.onHost(), before.stream.Scheduler != t.stream.Scheduler:
		t.blockOnLocked(&before.rareLocked().endWaiters)
		before.watchLocked()
	case before.stream != t.stream:
		rare := t.rareLocked()
		rare.onOtherStreams = appendUnlessLast(rare.onOtherStreams, before)
		if state < issued {
			t.blockOnLocked(&before.rareLocked().issueWaiters)
		}
	case state == blocked:
		t.blockOnLocked(&before.rareLocked().issueWaiters)
	}
}

// blockOnLocked adds t to another task's waiters, each of which that will unblock once.
func (t *Task) blockOnLocked(waiters *[]*Task) {
	n := len(*waiters)
	*waiters = appendUnlessLast(*waiters, t)
	t.blockers += int32(len(*waiters) - n)
}

func appendUnlessLast(list []*Task, t *Task) []*Task {
	if n := len(list); n > 0 && list[n-1] == t {
		return list
	}
	return append(list, t)
}
