package session

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// buffers lists the memory that the client may name: what it has allocated, and
// its programs' variables. The executor's own scratch memory is not among them.
type buffers struct {
	x op.Executor

	mu  sync.RWMutex
	all map[op.BufferID]*buffer
}

type buffer struct {
	bytes  int64
	global bool
	// transfers counts the reads and writes of it that run beside the queues.
	transfers sync.WaitGroup
}

func (b *buffers) alloc(bytes int64) (op.BufferID, error) {
	id, err := b.x.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all[id] = &buffer{bytes: bytes}
	return id, nil
}

func (b *buffers) addGlobals(globals []op.Global) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range globals {
		if b.all[g.Buffer] == nil {
			b.all[g.Buffer] = &buffer{bytes: g.Bytes, global: true}
		}
	}
}

// remove refuses new uses of a buffer, and returns the function that frees it.
func (b *buffers) remove(id op.BufferID) (free func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := b.all[id]
	if found == nil || found.global {
		return nil, fmt.Errorf("there is no buffer %d to free", id)
	}
	delete(b.all, id)
	return func() {
		found.transfers.Wait()
		b.x.Free(id)
	}, nil
}

// close refuses new transfers, and waits for the rest.
func (b *buffers) close() {
	b.mu.Lock()
	all := b.all
	b.all = nil
	b.mu.Unlock()
	for _, found := range all {
		found.transfers.Wait()
	}
}

// find is called with mu held.
func (b *buffers) find(r op.Range) (*buffer, error) {
	found := b.all[r.Buffer]
	switch {
	case found == nil:
		return nil, fmt.Errorf("%w: this client has no buffer %d", op.ErrClosed, r.Buffer)
	case r.Off < 0 || r.Len < 0 || r.Len > found.bytes-r.Off:
		return nil, fmt.Errorf("kernflow: %d bytes at %d do not lie in a buffer of %d", r.Len, r.Off, found.bytes)
	default:
		return found, nil
	}
}

// transfer calls move if r is the client's, and keeps the memory meanwhile.
func (b *buffers) transfer(r op.Range, move func() error) error {
	b.mu.RLock()
	found, err := b.find(r)
	if err == nil {
		found.transfers.Add(1)
		defer found.transfers.Done()
	}
	b.mu.RUnlock()
	if err != nil {
		return err
	}
	return move()
}

func (b *buffers) check(ranges ...op.Range) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, r := range ranges {
		if _, err := b.find(r); err != nil {
			return err
		}
	}
	return nil
}

func (b *buffers) checkValues(values []op.Value) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i := range values {
		if v := &values[i]; v.Kind == op.MemoryValue && !v.Buffer.IsTemp() {
			if _, err := b.find(v.Range); err != nil {
				return err
			}
		}
	}
	return nil
}

// verify checks that all the memory of some work is the client's.
func (s *session) verify(w *op.Work, g *wire.HeldGraph) error {
	switch {
	case w.Op != nil:
		return cmp.Or(s.buffers.checkValues(w.Op.Args), s.buffers.checkValues(w.Op.Uses))
	case w.Transfer != nil:
		return s.buffers.check(w.Transfer.Device)
	case g != nil:
		return s.verifyGraph(g)
	default:
		return nil
	}
}

func (s *session) verifyGraph(g *wire.HeldGraph) error {
	last := s.verified[g]
	if last == g.Slots {
		return nil
	}
	if last == nil {
		if err := s.buffers.check(g.Fixed...); err != nil {
			return err
		}
	}
	if err := s.buffers.checkValues(g.Slots.Values); err != nil {
		return err
	}
	s.verified[g] = g.Slots
	return nil
}
