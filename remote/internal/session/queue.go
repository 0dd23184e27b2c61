package session

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

const (
	// maxUnmarked is the most work that an engine can have unfinished.
	maxUnmarked = 1 << 14
	// A queue stops when this many of its fences have not passed.
	maxFences = 256
	// Up to this many ops that are waiting go to the executor as one burst.
	maxBurst = 64
)

// A queue has three goroutines: the session's reader fills inbox, feed gives that
// to the executor, and watch waits for the fences that do not pass at once.
// Waking feed takes longer than a launch, so on an idle device the reader does its part.
type queue struct {
	s      *session
	id     uint64
	device op.Queue
	inbox  chan step
	fences chan *fence

	// These are the reader's. given counts the jobs, and sent the steps in inbox so far.
	unmarked    []*job
	given, sent int64
	// fed counts the steps that feed has finished with.
	fed atomic.Int64

	// ended counts the jobs before the last fence that has passed, and watched the
	// fences that watch has yet to pass.
	ended, watched atomic.Int64
	// failure is what fences have said since the client's last.
	failure error
	// broken is for whoever takes steps: why work since the last mark may be out of order.
	broken error
	// followers counts the queues that are about to wait for this one.
	followers sync.WaitGroup
}

// A step is something that feed does.
type step interface{ take(*queue) }

type stepFunc func()

func (f stepFunc) take(*queue) { f() }

type job struct {
	op.Work
	// prepared is nil if no compiler was needed.
	prepared chan struct{}
	// freed is closed when the memory that the client had freed before is back.
	freed <-chan struct{}
	bytes int64
	// refused is Submit's error. From Submit on, Err is the executor's to set.
	refused error
}

// A fence is a client's mark behind jobs, or else counts in work.
type fence struct {
	op.Fence
	err   error
	given int64
	jobs  []*job
	work  *sync.WaitGroup
}

func (s *session) openQueue(id uint64) error {
	if len(s.queues) >= s.maxStreams {
		return fmt.Errorf("kernflow: the server allows a client %d streams", s.maxStreams)
	}
	device, err := s.x.NewQueue()
	if err != nil {
		return err
	}
	q := &queue{s: s, id: id, device: device, inbox: make(chan step, maxWaiting), fences: make(chan *fence, maxFences)}
	s.queues[id] = q
	s.running.Go(q.feed)
	s.running.Go(q.watch)
	return nil
}

func (q *queue) send(s step) {
	q.sent++
	q.inbox <- s
}

// quiet reports whether the reader may take a step itself: feed and watch have
// nothing to do, and there is no other queue to keep waiting.
func (q *queue) quiet() bool {
	return len(q.s.queues) == 1 && q.fed.Load() == q.sent && q.watched.Load() == 0
}

func (q *queue) submit(j *job) error {
	idle := j.prepared == nil && !j.Blocks && q.ended.Load() == q.given && q.quiet()
	if q.given, q.unmarked = q.given+1, append(q.unmarked, j); idle {
		j.take(q)
	} else {
		q.send(j)
	}
	if len(q.unmarked) > maxUnmarked {
		return fmt.Errorf("more than %d pieces of work have no mark behind them", maxUnmarked)
	}
	return nil
}

// mark may spin for a moment, but only behind the last command of a message.
func (q *queue) mark(last bool) {
	f := &fence{given: q.given, jobs: q.unmarked}
	if q.unmarked = nil; last && q.quiet() {
		f.take(q)
	} else {
		q.send(f)
	}
}

// count adds the queue's unfinished work to work.
func (q *queue) count(work *sync.WaitGroup) {
	if q.ended.Load() < q.given {
		q.barrier(work)
	}
}

func (q *queue) barrier(work *sync.WaitGroup) {
	work.Add(1)
	q.send(&fence{given: q.given, work: work})
}

func (q *queue) after(other *queue) {
	reached := make(chan struct{})
	other.followers.Add(1)
	other.send(stepFunc(func() { close(reached) }))
	q.send(stepFunc(func() {
		defer other.followers.Done()
		<-reached
		q.broken = cmp.Or(q.broken, q.device.After(other.device))
	}))
}

// close is a chore, so that later chores still come after the queue's work.
func (q *queue) close(closed func(error)) {
	work := new(sync.WaitGroup)
	q.barrier(work)
	close(q.inbox)
	q.s.addChore(work, func() {
		q.followers.Wait()
		closed(q.device.Close())
	})
}

func (q *queue) feed() {
	defer close(q.fences)
	burst := make([]*job, 0, maxBurst)
	var steps int64
	for s := range q.inbox {
		steps++
		if j, ok := s.(*job); ok && j.isPlainOp() {
			if burst, s = append(burst, j), nil; len(q.inbox) > 0 && len(burst) < maxBurst && !j.Blocks {
				continue
			}
		}
		for i, j := range burst {
			j.Ahead = len(burst) - 1 - i
			j.take(q)
		}
		clear(burst)
		if burst = burst[:0]; s != nil {
			s.take(q)
		}
		q.fed.Store(steps)
	}
}

// isPlainOp reports whether j is an untimed op that can be submitted at once.
func (j *job) isPlainOp() bool {
	return j.prepared == nil && j.Err == nil && j.Op != nil && j.Timing == op.Untimed
}

func (j *job) take(q *queue) {
	if j.prepared != nil {
		<-j.prepared
	}
	if j.Err = cmp.Or(j.Err, q.broken); j.Err == nil {
		t := j.Transfer
		if t != nil && t.Download {
			t.Host = make([]byte, t.Device.Len)
		}
		if j.refused = q.device.Submit(&j.Work); errors.Is(j.refused, op.ErrNoScratch) {
			<-j.freed
			j.refused = q.device.Submit(&j.Work)
		}
	}
	if j.bytes > 0 {
		q.s.waitingBytes.Release(j.bytes)
	}
}

// take passes the fence itself if it can, as waking watch takes longer than a
// small kernel does.
func (f *fence) take(q *queue) {
	if f.work == nil {
		q.broken = nil
	}
	f.Fence, f.err = q.device.Mark()
	if q.watched.Load() == 0 && (f.err != nil || f.Poll(len(q.inbox) == 0)) {
		q.pass(f)
		return
	}
	q.watched.Add(1)
	q.fences <- f
}

func (q *queue) watch() {
	for f := range q.fences {
		q.pass(f)
		q.watched.Add(-1)
	}
}

func (q *queue) pass(f *fence) {
	if f.err == nil {
		f.err = f.Wait()
	}
	q.ended.Store(f.given)
	if q.failure = cmp.Or(q.failure, f.err); f.work != nil {
		f.work.Done()
		return
	}
	passed := &wire.Passed{Queue: q.id, Error: wire.NewError(q.failure)}
	q.failure = nil
	for i, j := range f.jobs {
		if r := q.s.result(j); r != nil {
			r.Index, passed.Results = uint64(i), append(passed.Results, r)
		}
	}
	q.s.send(&wire.Reply{Kind: &wire.Reply_Passed{Passed: passed}})
}

// result returns nil for work with nothing to report.
func (s *session) result(j *job) *wire.Result {
	err, download := cmp.Or(j.refused, j.Err), j.Transfer != nil && j.Transfer.Download
	if err == nil && !download && j.Spans == nil {
		return nil
	}
	r := &wire.Result{Error: wire.NewError(err)}
	if download && err == nil {
		r.Data = j.Transfer.Host
	}
	for _, span := range j.Spans {
		r.Spans = append(r.Spans, &wire.Span{Name: []byte(span.Name), Start: s.since(span.Start), End: s.since(span.End)})
	}
	return r
}
