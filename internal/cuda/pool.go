package cuda

import "sync"

// pool keeps driver objects that are slow to make or to destroy.
type pool[T any] struct {
	create  func() (T, error)
	destroy func(T)

	mu   sync.Mutex
	idle []T
}

func (p *pool[T]) get() (T, error) {
	p.mu.Lock()
	last := len(p.idle) - 1
	if last < 0 {
		p.mu.Unlock()
		return p.create()
	}
	item := p.idle[last]
	p.idle = p.idle[:last]
	p.mu.Unlock()
	return item, nil
}

func (p *pool[T]) put(item T) {
	p.mu.Lock()
	p.idle = append(p.idle, item)
	p.mu.Unlock()
}

// drain destroys the idle items.
func (p *pool[T]) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, item := range p.idle {
		p.destroy(item)
	}
	p.idle = nil
}
