package schedule

import (
	"context"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/op"
)

// Request describes a task: Work for the device, or else Run for the host.
type Request struct {
	Name string
	Work op.Work
	Run  func(context.Context) error
	// Err fails the task, which still takes its place in the order.
	Err error

	// Uses is in the order that the task makes them, so a read of what it has
	// itself overwritten inherits nothing.
	Uses []Use
	// After holds tasks to wait for, and Awaits events. Their errors are inherited.
	After           []*Task
	Awaits, Records []*Event
	// AfterAll and BeforeAll order the task with all other work of its device.
	AfterAll, BeforeAll bool
	// Aside keeps the task out of that order, and out of traces.
	Aside bool
}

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
	return e.task()
}

func (e *Event) task() (*Task, error) {
	if e.latest == nil {
		return nil, fmt.Errorf("kernflow: no Record of event %q has been submitted", e.Name)
	}
	return e.latest, nil
}

// hostHazards orders the uses of Go memory. A Go slice is its owner's again, and
// no longer spoiled, once they have seen the error.
var hostHazards = hazard.Tracker[*Task]{Stale: func(t *Task, wrote bool) bool {
	return t.isDone() && (!wrote || t.failure == nil || t.failure.seen())
}}

// HostUsers returns a task that stands for those that a use of Go memory must wait for.
func HostUsers(u Use) *Task {
	var users []*Task
	mu.Lock()
	defer mu.Unlock()
	hostHazards.Conflicts(u.Lo, u.Hi, u.Access&op.Write != 0, func(c hazard.Conflict[*Task]) { users = append(users, c.User) })
	return Join(users...)
}

// Batch is jobs that take their place in the order in one step.
type Batch struct {
	Requests []Request
	// Stamp, if not 0, dates the values of variables that the jobs hold.
	Stamp uint64
	// Holders are told of the batch's task.
	Holders []*Pending
	// Waits says that the caller will wait for the batch whatever happens, and so
	// can do its blocking work.
	Waits bool
	// HoldBack makes the caller wait while the device has too much unfinished work.
	// No context ends that wait.
	HoldBack bool
}

// Submit starts the jobs, and returns a task that stands for them all. It returns
// nil, having done nothing, if a batch with a later Stamp came first.
func (s *Stream) Submit(b *Batch) *Task {
	d := s.Scheduler
	if d.Closed() {
		return Failed(errDeviceClosed)
	}
	var room [4]*Task
	tasks := room[:0]
	trace := d.trace.Load()
	var unprepared []int
	for i := range b.Requests {
		if !d.prepare(&b.Requests[i], trace) {
			unprepared = append(unprepared, i)
		}
	}

	mu.Lock()
	if d.unfinished >= MaxUnfinished && b.HoldBack {
		d.await(func() bool { return d.unfinished < MaxUnfinished*3/4 })
	}
	switch {
	case d.Closed():
		mu.Unlock()
		return Failed(errDeviceClosed)
	case s.closed:
		mu.Unlock()
		return d.refuse(b)
	case b.Stamp != 0 && b.Stamp < d.stamp:
		mu.Unlock()
		return nil
	}
	d.stamp = max(d.stamp, b.Stamp)
	for i := range b.Requests {
		job := &b.Requests[i]
		t := s.newTask(job, trace)
		s.order(t, job)
		if len(unprepared) > 0 && unprepared[0] == i {
			unprepared = unprepared[1:]
			t.prepareLater()
		}
		if b.Waits && len(b.Requests) == 1 && t.onHost() && t.blockers == 1 {
			t.runHere()
			return t
		}
		s.start(t)
		tasks = append(tasks, t)
	}
	all := Join(tasks...)
	for _, p := range b.Holders {
		p.add(all)
	}
	s.flush(b.Waits)
	mu.Unlock()
	return all
}

// refuse fails a batch of a closed stream in its place in the order, so that it
// spoils what it should have written.
func (d *Scheduler) refuse(b *Batch) *Task {
	jobs := slices.Clone(b.Requests)
	if len(jobs) == 0 {
		jobs = make([]Request, 1)
	}
	for i := range jobs {
		jobs[i].Err = errStreamClosed
	}
	return d.Default.Submit(&Batch{Requests: jobs, Holders: b.Holders})
}

// prepare reports whether a job needs no compiler.
func (d *Scheduler) prepare(job *Request, trace *Trace) (ready bool) {
	if job.Run != nil || job.Err != nil {
		return true
	}
	if trace != nil && !job.Aside && job.Work.Timing == op.Untimed {
		job.Work.Timing = op.TimeSteps
	}
	ready, job.Err = d.Executor.Prepare(&job.Work, false)
	return ready || job.Err != nil
}

func (t *Task) prepareLater() {
	t.blockers++
	go func() {
		_, err := t.stream.Scheduler.Executor.Prepare(&t.work, true)
		mu.Lock()
		defer mu.Unlock()
		t.fail(err)
		t.unblock()
	}()
}

// newTask returns a task that cannot start until start is called.
func (s *Stream) newTask(job *Request, trace *Trace) *Task {
	// Allocating a few at once makes a launch measurably faster.
	if len(s.spare) == 0 {
		s.spare = make([]Task, 8)
	}
	t := &s.spare[0]
	s.spare = s.spare[1:]
	t.stream, t.work, t.blockers, t.sources = s, job.Work, 1, t.room[:0]
	t.fail(job.Err)
	if job.Aside {
		trace = nil
	}
	if job.Run != nil || trace != nil {
		t.extras = &extras{name: job.Name, run: job.Run, trace: trace}
		if job.Work.Op != nil {
			t.name = job.Work.Op.Name()
		}
	}
	s.unfinished++
	s.Scheduler.unfinished++
	return t
}

func (s *Stream) start(t *Task) {
	if t.blockers == 1 && !t.onHost() {
		s.enqueue(t)
		return
	}
	s.Scheduler.loose[t] = struct{}{}
	t.unblock()
}

// order makes t depend on all that it must come after.
func (s *Stream) order(t *Task, job *Request) {
	d, uses := s.Scheduler, job.Uses
	for _, e := range job.Awaits {
		latest, err := e.task()
		if err != nil {
			t.fail(err)
			uses = nil
			continue
		}
		t.follow(latest, true, false)
	}
	for _, before := range job.After {
		for _, part := range before.leaves() {
			t.follow(part, true, false)
		}
	}
	if d.barrier != nil && !job.Aside {
		t.follow(d.barrier, false, false)
	}
	if job.AfterAll {
		d.frontier(func(before *Task) { t.follow(before, false, false) })
		clear(d.loose)
	}
	for i := range uses {
		t.use(&uses[i])
	}
	if job.BeforeAll {
		d.barrier = t
	}
	for _, e := range job.Records {
		e.latest = t
	}
}

func (t *Task) use(u *Use) {
	hazards, hi := &hostHazards, u.Hi
	if a := u.Memory; a != nil {
		if a.closed || a.Scheduler.Closed() {
			t.fail(a.errClosed())
			return
		}
		// Work on no bytes still needs the memory to exist.
		if hazards = &a.hazards; u.Lo == hi {
			a.hazards.Record(a.Bytes, a.Bytes+1, false, t)
		}
		t.touch(a.Scheduler)
	} else if u.Access&op.Write != 0 {
		x := t.extra()
		x.written, x.sightings = append(x.written, u.Go), sightings.Load()
	}
	reads, writes := u.Access&op.Read != 0, u.Access&op.Write != 0
	hazards.Conflicts(u.Lo, hi, writes, func(c hazard.Conflict[*Task]) {
		if !hazards.Stale(c.User, c.Wrote) {
			t.follow(c.User, reads && c.Wrote, u.Memory == nil)
		}
	})
	hazards.Record(u.Lo, hi, writes, t)
}

// touch makes the task count as work of another device too.
func (t *Task) touch(d *Scheduler) {
	if d == t.stream.Scheduler || slices.Contains(t.extra().others, d) || !t.onHost() {
		return
	}
	t.others, d.loose[t] = append(t.others, d), struct{}{}
	d.unfinished++
	if d.barrier != nil {
		t.follow(d.barrier, false, false)
	}
}

// follow makes t come after before. Between tasks on one device the order of its
// queues is enough, unless toEnd says that the host must see before end.
func (t *Task) follow(before *Task, inherit, toEnd bool) {
	if before == t {
		return
	}
	state := before.state.Load()
	if inherit && (state != done || before.failure != nil) {
		t.sources = appendNew(t.sources, before)
	}
	wait := func(list *[]*Task) {
		n := len(*list)
		if *list = appendNew(*list, t); len(*list) > n {
			t.blockers++
		}
	}
	switch {
	case state == done:
	case toEnd || t.onHost() || before.onHost() || before.stream.Scheduler != t.stream.Scheduler:
		wait(&before.extra().waiters)
		before.want()
	case before.stream != t.stream:
		x := t.extra()
		x.foreign = appendNew(x.foreign, before)
		if state < issued {
			wait(&before.extra().followers)
		}
	case state == blocked:
		wait(&before.extra().followers)
	}
}

// appendNew appends t unless it was the last to be appended.
func appendNew(list []*Task, t *Task) []*Task {
	if n := len(list); n > 0 && list[n-1] == t {
		return list
	}
	return append(list, t)
}
