package device

import (
	"slices"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// An arena is scratch memory. A queue runs one thing at a time and nothing in
// scratch memory outlives a launch, so all users on a queue can share arenas.
type arena struct {
	driver.Pointer
	id    op.BufferID
	bytes int64
	users int
}

// A user takes an arena of up to maxSlack times its need, so that a small graph
// does not keep the memory of a large one. All below minArena count as that size.
const maxSlack, minArena = 4, 16 << 10

func (a *arena) holds(bytes int64) bool { return bytes == 0 || a != nil && bytes <= a.bytes }

func (a *arena) start() driver.Pointer {
	if a == nil {
		return driver.Pointer{}
	}
	return a.Pointer
}

func (q *queue) arena(bytes int64) (*arena, error) {
	bytes = max(bytes, minArena)
	q.arenasMu.Lock()
	defer q.arenasMu.Unlock()
	for _, a := range q.arenas {
		if a.holds(bytes) && a.bytes <= maxSlack*bytes {
			a.users++
			return a, nil
		}
	}
	id, err := q.x.memory.allocScratch(bytes)
	if err != nil {
		return nil, err
	}
	a := &arena{id: id, bytes: bytes, users: 1}
	q.arenas = append(q.arenas, a)
	q.x.scratchBytes.Add(bytes)
	a.Pointer, err = q.x.memory.pointer(op.Range{Buffer: id})
	return a, err
}

func (q *queue) releaseArena(a *arena) {
	q.arenasMu.Lock()
	defer q.arenasMu.Unlock()
	a.users--
	if a.users == 0 {
		q.arenas = slices.DeleteFunc(q.arenas, func(other *arena) bool { return other == a })
		q.x.scratchBytes.Add(-a.bytes)
		q.x.memory.free(a.id)
	}
}
