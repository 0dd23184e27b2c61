package lower

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Var is a variable. It keeps older values for as long as some Do may need them,
// so that each Do sees all variables as they were at one moment.
type Var struct {
	Name string
	// Memory tells a variable that holds a buffer from one that holds a scalar.
	Memory   bool
	Launches schedule.Pending
	current  atomic.Pointer[version]
}

// Content is a value of a variable.
type Content struct {
	// Go is the value as its user gave it.
	Go any
	// Buffer is set for a buffer, and Value for a scalar that a kernel can take.
	Buffer *Buffer
	Value  op.Value
}

// Binding gives a variable a value for one launch.
type Binding struct {
	Var     *Var
	Content *Content
}

type version struct {
	Content
	stamp uint64
	older atomic.Pointer[version]
}

// clock dates the values of all variables.
var clock = struct {
	sync.Mutex
	now uint64
	// readers holds the moment of each Do that is reading, oldest first.
	readers []uint64
}{now: 1}

// Init gives a new variable its first value.
func (v *Var) Init(c Content) { v.current.Store(&version{Content: c}) }

// Set gives the variable a value for every later Do.
func (v *Var) Set(c Content) {
	next := &version{Content: c}
	clock.Lock()
	defer clock.Unlock()
	clock.now++
	next.stamp = clock.now
	// Keep the one version that each reader sees.
	kept, old := next, v.current.Load()
	for _, moment := range slices.Backward(clock.readers) {
		if kept.stamp > moment {
			old = old.at(moment)
			kept.older.Store(old)
			kept = old
		}
	}
	kept.older.Store(nil)
	v.current.Store(next)
}

func (v *version) at(moment uint64) *version {
	for v != nil && v.stamp > moment {
		v = v.older.Load()
	}
	return v
}

// Current returns the variable's latest value.
func (v *Var) Current() *Content { return &v.current.Load().Content }

// A scope is one Do's view of the variables.
type scope struct {
	// moment is 0 until the first variable is read.
	moment  uint64
	holders []*schedule.Pending
}

func (s *scope) get(v *Var, bindings []Binding) *Content {
	if n := len(s.holders); n == 0 || s.holders[n-1] != &v.Launches {
		s.holders = append(s.holders, &v.Launches)
	}
	for _, b := range slices.Backward(bindings) {
		if b.Var == v {
			return b.Content
		}
	}
	if s.moment == 0 {
		clock.Lock()
		s.moment, clock.readers = clock.now, append(clock.readers, clock.now)
		clock.Unlock()
	}
	return &v.current.Load().at(s.moment).Content
}

func (s *scope) close() {
	if s.moment != 0 {
		clock.Lock()
		i := slices.Index(clock.readers, s.moment)
		clock.readers = slices.Delete(clock.readers, i, i+1)
		clock.Unlock()
	}
	clear(s.holders)
	s.moment, s.holders = 0, s.holders[:0]
}

// resolve returns what a kernel takes for a variable with this content.
func (v *Var) resolve(c *Content) (op.Value, *Buffer, error) {
	switch {
	case c.Buffer != nil:
		return c.Buffer.Value, c.Buffer, nil
	case v.Memory:
		return op.Value{}, nil, fmt.Errorf("kernflow: variable %q has no buffer: Set one, or bind one with Graph.With", v.Name)
	case c.Value.Kind == 0:
		return op.Value{}, nil, fmt.Errorf("kernflow: variable %q holds a %T, which no kernel can take: a buffer needs NewBufferVar", v.Name, c.Go)
	default:
		return c.Value, nil, nil
	}
}

// Reader gives a Dynamic function its variables, and notes which it reads.
type Reader struct {
	mu       sync.Mutex
	scope    *scope
	bindings []Binding
	reads    []Binding
}

// Get returns the value that v has for the Do that called the function.
func (r *Reader) Get(v *Var) *Content {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scope == nil {
		return v.Current()
	}
	c := r.scope.get(v, r.bindings)
	if n := len(r.reads); n == 0 || r.reads[n-1].Var != v {
		r.reads = append(r.reads, Binding{v, c})
	}
	return c
}

// An evaluation is the result of a Dynamic function, with the values that it read.
// With err, result is the last good one: the best guess at what is now spoiled.
type evaluation struct {
	result *Expr
	reads  []Binding
	err    error
}

func (s *scope) unchanged(reads, bindings []Binding) bool {
	return !slices.ContainsFunc(reads, func(r Binding) bool { return s.get(r.Var, bindings) != r.Content })
}

func (s *scope) evaluate(n *Expr, bindings []Binding) *evaluation {
	last := n.evaluated.Load()
	if last != nil && s.unchanged(last.reads, bindings) {
		return last
	}
	e, r := new(evaluation), &Reader{scope: s, bindings: bindings}
	e.err = schedule.Protect(n.Name, func() error {
		e.result = n.Dynamic(r)
		return nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	e.reads, r.scope = r.reads, nil
	if e.err == nil {
		n.evaluated.Store(e)
	} else if last != nil {
		e.result = last.result
	}
	return e
}
