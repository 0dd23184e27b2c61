package driver

import (
	"reflect"
	"sync"
)

// Spans is a set of ranges of host memory. The zero value is empty.
type Spans struct {
	mu   sync.RWMutex
	ends map[uintptr]uintptr
}

func start(b []byte) uintptr { return reflect.ValueOf(b).Pointer() }

// Add adds b.
func (s *Spans) Add(b []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ends == nil {
		s.ends = map[uintptr]uintptr{}
	}
	s.ends[start(b)] = start(b) + uintptr(len(b))
}

// Remove takes out a range that was added.
func (s *Spans) Remove(b []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ends, start(b))
}

// Contains reports whether one of the ranges has all of b.
func (s *Spans) Contains(b []byte) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	first := start(b)
	for lo, hi := range s.ends {
		if lo <= first && first+uintptr(len(b)) <= hi {
			return true
		}
	}
	return false
}
