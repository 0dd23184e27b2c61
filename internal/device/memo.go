package device

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/kernflow/kernflow/internal/op"
)

// maxMemo bounds each memo, and so the modules that only a memo keeps loaded.
const maxMemo = 2048

// A memo keeps the results that were used last. Callers that ask for one key at the
// same time share one computation.
type memo[V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[string, *entry[V]]
}

type entry[V any] struct {
	key string
	// ready is set, and done closed, when the entry has its result.
	ready bool
	done  chan struct{}
	value V
	err   error
}

func newMemo[V any]() *memo[V] {
	entries, _ := simplelru.NewLRU[string, *entry[V]](maxMemo, nil) // Only a size below 1 fails.
	return &memo[V]{entries: entries}
}

// peek returns the result for key, or else op.ErrNeedsCompiler. Every launch calls it, so it
// does not copy the key, which would allocate.
func (m *memo[V]) peek(key []byte) (value V, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e, found := m.entries.Peek(unsafe.String(unsafe.SliceData(key), len(key)))
	if !found || !e.ready {
		return value, op.ErrNeedsCompiler
	}
	// Reordering costs each launch a few percent, and matters only when evictions are near.
	if m.entries.Len() > maxMemo/2 {
		m.entries.Get(e.key)
	}
	return e.value, e.err
}

// claim returns the entry for key. If mine, the caller must complete it.
func (m *memo[V]) claim(key []byte) (e *entry[V], mine bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e, found := m.entries.Get(string(key)); found {
		return e, false
	}
	e = &entry[V]{key: string(key), done: make(chan struct{})}
	m.entries.Add(e.key, e)
	return e, true
}

// complete gives an entry its result. Only an error in the source is kept: any
// other may not happen again.
func (m *memo[V]) complete(e *entry[V], value V, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.value, e.err, e.ready = value, err, true
	if _, lasting := errors.AsType[*op.CompileError](err); err != nil && !lasting {
		m.entries.Remove(e.key)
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
