package lower

import (
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// A temporary that only one segment uses is the planner's. One that several tasks
// use needs a buffer, which it keeps while some Do on the stream is unfinished, so
// a long queue of launches needs no more memory than one.
type leases struct {
	mu sync.Mutex
	on map[*schedule.Stream]*lease
}

type lease struct {
	Content
	users int
}

func (t *Temp) resolve(c *Content) (op.Value, *Buffer, error) {
	if c.Buffer == nil {
		return op.Value{}, nil, c.Go.(error)
	}
	return c.Buffer.Value, c.Buffer, nil
}

// acquire returns the temporary's buffer on a stream, or else the error as Go.
func (t *Temp) acquire(s *schedule.Stream) *Content {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.on[s]
	if l == nil {
		if t.Err != nil {
			return &Content{Go: t.Err}
		}
		a, err := s.Scheduler.Alloc(t.Bytes)
		if err != nil {
			return &Content{Go: err}
		}
		a.SetName("a temporary")
		if t.on == nil {
			t.on = map[*schedule.Stream]*lease{}
		}
		l = &lease{Content: Content{Buffer: NewBuffer(a, t.Type)}}
		t.on[s] = l
	}
	l.users++
	return &l.Content
}

func (t *Temp) release(s *schedule.Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.on[s]; l.users > 1 {
		l.users--
	} else {
		delete(t.on, s)
		l.Buffer.Memory.Close()
	}
}

// noteTemp notes that a piece uses o, and gives it a buffer if another does too.
// A piece that is not one run of one segment passes nil.
func (c *call) noteTemp(o Operand, by *unit) {
	t, ok := o.(*Temp)
	if !ok || c.shared[t] != nil {
		return
	}
	if c.private == nil {
		c.private, c.shared = map[*Temp]*unit{}, map[*Temp]*Content{}
	}
	if other := c.private[t]; by != nil && (other == nil || other == by) {
		c.private[t] = by
		return
	}
	content := t.acquire(c.stream)
	if c.shared[t] = content; content.Buffer != nil {
		c.jobs = append(c.jobs, zero(content.Buffer))
	}
}

// returnTemps gives back the buffers of temporaries once the call's work has ended.
func (c *call) returnTemps(work *schedule.Task) {
	if len(c.shared) == 0 {
		return
	}
	shared, stream := c.shared, c.stream
	release := func() {
		for t, content := range shared {
			if content.Buffer != nil {
				t.release(stream)
			}
		}
	}
	if work == nil {
		release()
	} else {
		stream.Scheduler.Afterwards(work, release)
	}
}
