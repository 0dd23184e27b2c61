package worker

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
	"github.com/kernflow/kernflow/internal/wire"
)

// buffers lists the memory that the client may name: what it has allocated, and
// its programs' variables. The executor's own scratch memory is not among them.
type buffers struct {
	x     executor.Executor
	limit int64

	mu  sync.RWMutex
	all map[ir.BufferID]*buffer
	// bytes includes buffers that are being allocated, or wait to be freed.
	bytes int64
	// removals is the reader's.
	removals uint64
}

type buffer struct {
	bytes  int64
	global bool
	// transfers counts those beside the queues.
	transfers sync.WaitGroup
}

func (b *buffers) allocated() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.bytes
}

// count adds to the bytes in use, unless that passes the limit.
func (b *buffers) count(bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if used := b.bytes + b.x.Stats().BytesInUse; bytes > 0 && bytes > b.limit-used {
		return b.errLimit(bytes, used)
	}
	b.bytes += bytes
	return nil
}

func (b *buffers) errLimit(bytes, used int64) error {
	return fmt.Errorf("%w: %d bytes were asked for, with %d in use of the %d that the server allows a client", ir.ErrOutOfMemory, bytes, used, b.limit)
}

func (b *buffers) alloc(bytes int64) (ir.BufferID, error) {
	if err := b.count(bytes); err != nil {
		return 0, err
	}
	id, err := b.x.Alloc(bytes)
	if err != nil {
		return 0, cmp.Or(b.count(-bytes), err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all[id] = &buffer{bytes: bytes}
	return id, nil
}

func (b *buffers) addGlobals(globals []ir.Global) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range globals {
		if b.all[g.Buffer] == nil {
			b.all[g.Buffer] = &buffer{bytes: g.Bytes, global: true}
		}
	}
}

// remove refuses new uses of a buffer, and returns the function that frees it.
func (b *buffers) remove(id ir.BufferID) (free func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := b.all[id]
	if found == nil || found.global {
		return nil, fmt.Errorf("there is no buffer %d to free", id)
	}
	delete(b.all, id)
	b.removals++
	return func() {
		found.transfers.Wait()
		b.x.Free(id)
		_ = b.count(-found.bytes)
	}, nil
}

// close refuses new transfers, and waits for the rest.
func (b *buffers) close() {
	b.mu.Lock()
	all := b.all
	b.all, b.bytes = nil, 0
	b.mu.Unlock()
	for _, found := range all {
		found.transfers.Wait()
	}
}

// find is called with mu held.
func (b *buffers) find(r ir.Range) (*buffer, error) {
	switch found := b.all[r.Buffer]; {
	case found == nil:
		return nil, fmt.Errorf("%w: this client has no buffer %d", ir.ErrClosed, r.Buffer)
	case r.Off < 0 || r.Len < 0 || r.Len > found.bytes-r.Off:
		return nil, fmt.Errorf("kernflow: %d bytes at %d do not lie in a buffer of %d", r.Len, r.Off, found.bytes)
	default:
		return found, nil
	}
}

// transfer calls move if r is the client's, and keeps the memory meanwhile.
func (b *buffers) transfer(r ir.Range, move func() error) error {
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

func (b *buffers) check(ranges ...ir.Range) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, r := range ranges {
		if _, err := b.find(r); err != nil {
			return err
		}
	}
	return nil
}

func (b *buffers) checkValues(values []ir.Value) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i := range values {
		if v := &values[i]; v.Kind == ir.MemoryValue && !v.Buffer.IsTemp() {
			if _, err := b.find(v.Range); err != nil {
				return err
			}
		}
	}
	return nil
}

// A verdict holds until a buffer is removed or the bindings change.
type verdict struct {
	bindings  *ir.Bindings
	removals  uint64
	tempBytes int64
}

// verify checks that all the memory of some work is the client's.
func (s *session) verify(w *executor.Work, g *wire.HeldGraph) error {
	switch b := &s.buffers; {
	case w.Op != nil:
		return cmp.Or(b.checkValues(w.Op.Args), b.checkValues(w.Op.Uses))
	case w.Transfer != nil:
		return b.check(w.Transfer.Device)
	case g != nil:
		return s.verifyGraph(g)
	default:
		return nil
	}
}

func (s *session) verifyGraph(g *wire.HeldGraph) error {
	last, now := s.verified[g], verdict{g.Bindings, s.buffers.removals, g.TempBytes}
	if last == now {
		return nil
	}
	if last.bindings == nil || last.removals != now.removals {
		if err := s.buffers.check(g.Fixed...); err != nil {
			return err
		}
	}
	if err := s.buffers.checkValues(g.Bindings.Values); err != nil {
		return err
	}
	if now.tempBytes != last.tempBytes {
		if err := s.checkScratch(g); err != nil {
			return err
		}
	}
	s.verified[g] = now
	return nil
}

// checkScratch holds a graph's temporaries to the client's limit. They may share
// memory, so only a plan can tell that they are too large.
func (s *session) checkScratch(g *wire.HeldGraph) error {
	b := &s.buffers
	room := func() int64 { return b.limit - b.allocated() }
	if g.TempBytes <= room() {
		return nil
	}
	need := g.TempBytes
	if need < math.MaxInt64/2 {
		plan, err := s.x.Explain(&g.Graph, g.Bindings)
		if err != nil {
			return err
		}
		need = plan.ScratchBytes
	}
	if need > room() {
		<-s.choresSoFar()
	}
	if need > room() {
		return b.errLimit(need, b.allocated())
	}
	return nil
}
