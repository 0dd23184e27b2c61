package device

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

// maxMemo bounds each memo, and so the modules that only a memo keeps loaded.
const maxMemo = 2048

// A memo keeps the results that were used last. Equal requests share one making.
type memo[V any] struct {
	mu      sync.Mutex
	entries map[string]*entry[V]
	clock   uint64
}

type entry[V any] struct {
	key   string
	used  uint64
	ready bool
	done  chan struct{}
	value V
	err   error
}

// peek returns the result for key if there is one, and allocates nothing.
func (m *memo[V]) peek(key []byte) (value V, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[string(key)]; e != nil && e.ready {
		m.clock++
		e.used = m.clock
		return e.value, e.err
	}
	return value, nil
}

// claim returns the entry for key. If mine, the caller must complete it.
func (m *memo[V]) claim(key []byte) (e *entry[V], mine bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e = m.entries[string(key)]; e == nil {
		if m.entries == nil {
			m.entries = map[string]*entry[V]{}
		}
		m.evict()
		e, mine = &entry[V]{key: string(key), done: make(chan struct{})}, true
		m.entries[e.key] = e
	}
	m.clock++
	e.used = m.clock
	return e, mine
}

// evict drops the older half of a full memo.
func (m *memo[V]) evict() {
	if len(m.entries) < maxMemo {
		return
	}
	var uses []uint64
	for _, e := range m.entries {
		uses = append(uses, e.used)
	}
	slices.Sort(uses)
	maps.DeleteFunc(m.entries, func(_ string, e *entry[V]) bool { return e.ready && e.used < uses[len(uses)/2] })
}

// complete gives an entry its result. Only an error in the source is kept: any
// other may not happen again.
func (m *memo[V]) complete(e *entry[V], value V, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.value, e.err, e.ready = value, err, true
	if _, lasting := errors.AsType[*op.CompileError](err); err != nil && !lasting {
		delete(m.entries, e.key)
	}
	close(e.done)
}

func (e *entry[V]) wait() (V, error) {
	<-e.done
	return e.value, e.err
}

func (m *memo[V]) get(key []byte, build func() (V, error)) (V, error) {
	e, mine := m.claim(key)
	if mine {
		value, err := build()
		m.complete(e, value, err)
	}
	return e.wait()
}
