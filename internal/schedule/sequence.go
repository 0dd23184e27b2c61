package schedule

import "context"

// Sequence runs jobs one after another on behalf of a task on the host, which has
// already claimed all that they touch. It stops at the first failure.
type Sequence struct {
	Stream *Stream
	last   *Task
	count  int
}

// Do starts a job, and returns an error if an earlier one is known to have failed.
func (q *Sequence) Do(job Request) error {
	s := q.Stream
	if q.count++; q.count%fenceInterval == 0 || q.last != nil && q.last.isDone() {
		if err := q.Wait(); err != nil {
			return err
		}
	}
	trace := s.Scheduler.trace.Load()
	if !s.Scheduler.prepare(&job, trace) {
		_, job.Err = s.Scheduler.Executor.Prepare(&job.Work, true)
	}
	mu.Lock()
	defer mu.Unlock()
	t := s.newTask(&job, trace)
	t.inner = true
	if q.last != nil {
		t.follow(q.last, true, job.Work.Transfer != nil && !job.Work.Transfer.Download)
	}
	q.last = t
	s.start(t)
	s.drain(s.last(), true)
	return nil
}

// Wait waits for the jobs so far, and returns the first error.
func (q *Sequence) Wait() error {
	if q.last == nil {
		return nil
	}
	if _ = q.last.await(context.Background()); q.last.failure != nil {
		return q.last.failure.err
	}
	return nil
}
