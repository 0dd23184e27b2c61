package driver

import "sync"

// Pool keeps a back end's objects that are slow to make or to destroy.
type Pool[T any] struct {
	Create  func() (T, error)
	Destroy func(T)

	mu   sync.Mutex
	idle []T
}

// Get returns an idle item, or else a new one.
func (p *Pool[T]) Get() (T, error) {
	p.mu.Lock()
	last := len(p.idle) - 1
	if last < 0 {
		p.mu.Unlock()
		return p.Create()
	}
	item := p.idle[last]
	p.idle = p.idle[:last]
	p.mu.Unlock()
	return item, nil
}

// Put makes an item idle.
func (p *Pool[T]) Put(item T) {
	p.mu.Lock()
	p.idle = append(p.idle, item)
	p.mu.Unlock()
}

// Drain destroys the idle items.
func (p *Pool[T]) Drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range p.idle {
		p.Destroy(item)
	}
	p.idle = nil
}
