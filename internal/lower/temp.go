package lower

import (
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Temp is scratch memory.
//
// A temporary that only one run of one segment uses is left to the planner. Any other
// needs a buffer, which it keeps while some Do on the stream is unfinished, so a long
// queue of launches needs no more memory than one.
type Temp struct {
	Type  op.Type
	Bytes int64
	Err   error

	mu     sync.Mutex
	leases map[*schedule.Stream]*lease
}

type lease struct {
	Content
	users int
}

// acquire returns the temporary's buffer on a stream, or else content that is an error.
func (t *Temp) acquire(s *schedule.Stream) *Content {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.leases[s]
	if l == nil {
		if t.Err != nil {
			return &Content{Go: t.Err}
		}
		a, err := s.Scheduler.Alloc(t.Bytes)
		if err != nil {
			return &Content{Go: err}
		}
		a.SetName("a temporary")
		if t.leases == nil {
			t.leases = map[*schedule.Stream]*lease{}
		}
		l = &lease{Content: Content{Buffer: NewBuffer(a, t.Type)}}
		t.leases[s] = l
	}
	l.users++
	return &l.Content
}

func (t *Temp) release(s *schedule.Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.leases[s]
	l.users--
	if l.users == 0 {
		delete(t.leases, s)
		l.Buffer.Memory.Close()
	}
}

// A tempUse says how a call uses a temporary: content is set if it has a buffer, and
// otherwise user numbers the one segment that has it to itself.
type tempUse struct {
	user    int
	content *Content
}

// needsBuffer stands for any user but a segment that runs exactly once.
const needsBuffer = 0

// findTemps gives a buffer to each temporary of the call that needs one.
func (c *call) findTemps() {
	user := needsBuffer
	for i := range c.lists {
		l := &c.lists[i]
		for j := range l.steps {
			s := &l.steps[j]
			user++
			c.noteTemps(l, s, user)
			repeated := func(inner *Step) { c.noteTemps(l, inner, needsBuffer) }
			eachStep(s.Inner, repeated)
			eachStep(s.Otherwise, repeated)
		}
	}
}

func (c *call) noteTemps(l *stepList, s *Step, user int) {
	if seg := l.segment(s); seg != nil {
		for _, index := range seg.varying {
			c.noteTemp(seg.slots[index].operand, user)
		}
		return
	}
	for _, operand := range s.Operands {
		c.noteTemp(operand, needsBuffer)
	}
	for _, use := range s.Declared() {
		c.noteTemp(use.Operand, needsBuffer)
	}
}

func (c *call) noteTemp(operand Operand, user int) {
	t, isTemp := operand.(*Temp)
	if !isTemp {
		return
	}
	if c.temps == nil {
		c.temps = map[*Temp]tempUse{}
	}
	use, seen := c.temps[t]
	onlyUser := user != needsBuffer && (!seen || use.user == user)
	switch {
	case use.content != nil:
	case onlyUser:
		c.temps[t] = tempUse{user: user}
	default:
		content := t.acquire(c.stream)
		c.temps[t] = tempUse{content: content}
		if content.Buffer != nil {
			c.leased = append(c.leased, t)
			c.requests = append(c.requests, zeroing(content.Buffer))
		}
	}
}

// returnTemps gives back the buffers of temporaries once task, which may be nil, has ended.
func (c *call) returnTemps(task *schedule.Task) {
	if c.leased == nil {
		return
	}
	temps, stream := c.leased, c.stream
	release := func() {
		for _, t := range temps {
			t.release(stream)
		}
	}
	if task == nil {
		release()
	} else {
		stream.Scheduler.Afterwards(task, release)
	}
}
