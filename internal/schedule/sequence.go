package schedule

import "context"

// Sequence runs requests one after another on behalf of a task on the host, which has
// already claimed all that they use. It stops at the first failure.
type Sequence struct {
	Stream *Stream
	last   *Task
	count  int
}

// Do starts a request, and returns an error if an earlier one is known to have failed.
func (q *Sequence) Do(r Request) error {
	s, d := q.Stream, q.Stream.Scheduler
	q.count++
	// Waiting now and then keeps a long loop from running far ahead of the device.
	if q.count%fenceInterval == 0 || q.last != nil && q.last.isDone() {
		if err := q.Wait(); err != nil {
			return err
		}
	}
	trace := d.trace.Load()
	r.Err = d.prepare(&r, trace, true)
	how := inheritsFailure
	if r.Work.Transfer != nil && !r.Work.Transfer.Download {
		how |= needsEnd // An upload reads its Go memory as soon as it is issued.
	}
	mu.Lock()
	defer mu.Unlock()
	t := s.newTaskLocked(&r, trace)
	t.inSequence = true
	if q.last != nil {
		t.followLocked(q.last, how)
	}
	q.last = t
	t.startLocked()
	s.issueUpToLocked(s.lastLocked(), true)
	return nil
}

// Wait waits for the requests so far, and returns the first error.
func (q *Sequence) Wait() error {
	if q.last == nil {
		return nil
	}
	_ = q.last.await(context.Background())
	if q.last.failure != nil {
		return q.last.failure.err
	}
	return nil
}
