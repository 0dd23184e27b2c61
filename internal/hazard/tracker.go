// Package hazard remembers who last wrote each byte of some memory, and who has
// read it since. The planner and the engine both get their order from it.
//
// It imports only the standard library.
package hazard

import (
	"math"
	"slices"
)

// Tracker follows one address space. The zero T stands for nobody, and the zero
// Tracker is ready to use.
type Tracker[T comparable] struct {
	// Stale, if set, reports that a user no longer matters, so that the tracker
	// can forget it and stay as small as its live users.
	Stale func(user T, wrote bool) bool

	// The segments cover every address from 0, in order. They are kept in chunks
	// so that an insertion moves few of them.
	chunks [][]segment[T]
	// grown counts the segments made since the last sweep, and what reads of several
	// segments have added. The sweep left kept segments and readers.
	grown, kept, sweeps int
}

// A segment ends where the next one starts.
type segment[T comparable] struct {
	start   int64
	writer  T
	readers []T
	// earlier holds the readers from before the segment was split from its
	// neighbours, which share them.
	earlier *shared[T]
}

type shared[T comparable] struct {
	readers []T
	earlier *shared[T]
	// swept is the last sweep that has been through this and all that is earlier.
	swept int
}

const chunkSize = 128

type position struct{ chunk, index int }

// Conflict is an earlier use that a new one must wait for.
type Conflict[T any] struct {
	User   T
	Wrote  bool
	Lo, Hi int64
}

// Reason names the hazard. reads says whether the new use reads.
func (c Conflict[T]) Reason(reads bool) string {
	switch {
	case !c.Wrote:
		return "write after read"
	case reads:
		return "read after write"
	default:
		return "write after write"
	}
}

// Conflicts visits what a use of the bytes from lo to hi must wait for: their
// last writers and, if it writes, all their readers since.
func (t *Tracker[T]) Conflicts(lo, hi int64, write bool, visit func(Conflict[T])) {
	var nobody T
	t.each(lo, hi, func(s *segment[T], lo, hi int64) {
		if s.writer != nobody {
			visit(Conflict[T]{s.writer, true, lo, hi})
		}
		for list := (&shared[T]{readers: s.readers, earlier: s.earlier}); write && list != nil; list = list.earlier {
			for _, reader := range list.readers {
				visit(Conflict[T]{reader, false, lo, hi})
			}
		}
	})
}

// Unwritten visits the parts of a range that nobody has written.
func (t *Tracker[T]) Unwritten(lo, hi int64, visit func(lo, hi int64)) {
	var nobody T
	t.each(lo, hi, func(s *segment[T], lo, hi int64) {
		if s.writer == nobody {
			visit(lo, hi)
		}
	})
}

// Record notes a use of the bytes from lo to hi.
func (t *Tracker[T]) Record(lo, hi int64, write bool, user T) {
	if lo >= hi {
		return
	}
	if t.Stale != nil && t.grown > t.kept+chunkSize {
		t.sweep()
	}
	t.split(hi)
	p := t.split(lo)
	if !write {
		t.each(lo, hi, func(s *segment[T], from, _ int64) {
			if t.addReader(s, user); from != lo {
				t.grown++
			}
		})
		return
	}
	s := t.at(p)
	clear(s.readers)
	s.writer, s.readers, s.earlier = user, s.readers[:0], nil
	t.remove(position{p.chunk, p.index + 1}, hi)
}

func (t *Tracker[T]) addReader(s *segment[T], user T) {
	n := len(s.readers)
	if n > 0 && s.readers[n-1] == user {
		return
	}
	if n > 0 && n == cap(s.readers) && t.Stale != nil {
		s.readers = t.live(s.readers)
		// Room for as many again keeps the cost of forgetting constant per read.
		s.readers = slices.Grow(s.readers, len(s.readers))
	}
	s.readers = append(s.readers, user)
}

func (t *Tracker[T]) live(readers []T) []T {
	return slices.DeleteFunc(readers, func(reader T) bool { return t.Stale(reader, false) })
}

// sweepShared returns a chain of lists without its stale readers and empty lists.
func (t *Tracker[T]) sweepShared(list *shared[T]) *shared[T] {
	if list == nil {
		return nil
	}
	if list.swept != t.sweeps {
		list.swept, list.readers, list.earlier = t.sweeps, t.live(list.readers), t.sweepShared(list.earlier)
	}
	if len(list.readers) == 0 {
		return list.earlier
	}
	return list
}

// sweep forgets stale users and joins the segments that become alike.
func (t *Tracker[T]) sweep() {
	var nobody T
	var kept []segment[T]
	t.sweeps++
	t.grown, t.kept = 0, 0
	t.each(0, math.MaxInt64, func(s *segment[T], _, _ int64) {
		if s.writer != nobody && t.Stale(s.writer, true) {
			s.writer = nobody
		}
		s.readers, s.earlier = t.live(s.readers), t.sweepShared(s.earlier)
		if n := len(kept); n == 0 || kept[n-1].writer != s.writer || kept[n-1].earlier != s.earlier || !slices.Equal(kept[n-1].readers, s.readers) {
			kept, t.kept = append(kept, *s), t.kept+1+len(s.readers)
		}
	})
	t.chunks = slices.Collect(slices.Chunk(kept, chunkSize/2))
}

func (t *Tracker[T]) at(p position) *segment[T] { return &t.chunks[p.chunk][p.index] }

// find returns the segment that holds address x.
func (t *Tracker[T]) find(x int64) position {
	if t.chunks == nil {
		t.chunks = [][]segment[T]{make([]segment[T], 1, 2)}
	}
	c := last(len(t.chunks), func(i int) bool { return t.chunks[i][0].start <= x })
	chunk := t.chunks[c]
	return position{c, last(len(chunk), func(i int) bool { return chunk[i].start <= x })}
}

// last returns the highest index below n that holds, given that 0 does.
func last(n int, holds func(int) bool) int {
	lo := 0
	for n-lo > 1 {
		if mid := (lo + n) / 2; holds(mid) {
			lo = mid
		} else {
			n = mid
		}
	}
	return lo
}

func (t *Tracker[T]) each(lo, hi int64, visit func(s *segment[T], lo, hi int64)) {
	for p := t.find(lo); lo < hi; {
		s, end := t.at(p), hi
		if p.index++; p.index == len(t.chunks[p.chunk]) {
			p = position{p.chunk + 1, 0}
		}
		if p.chunk < len(t.chunks) {
			end = min(end, t.at(p).start)
		}
		visit(s, lo, end)
		lo = end
	}
}

// split makes a segment start at x, and returns it.
func (t *Tracker[T]) split(x int64) position {
	p := t.find(x)
	s := t.at(p)
	if s.start == x {
		return p
	}
	t.grown++
	if len(s.readers) > 0 {
		s.readers, s.earlier = nil, &shared[T]{readers: s.readers, earlier: s.earlier}
	}
	chunk := slices.Insert(t.chunks[p.chunk], p.index+1, segment[T]{start: x, writer: s.writer, earlier: s.earlier})
	t.chunks[p.chunk] = chunk
	if len(chunk) > chunkSize {
		t.chunks = slices.Insert(t.chunks, p.chunk+1, slices.Clone(chunk[chunkSize/2:]))
		t.chunks[p.chunk] = slices.Delete(chunk, chunkSize/2, len(chunk))
	}
	return t.find(x)
}

// remove deletes the segments from p up to the one that starts at hi.
func (t *Tracker[T]) remove(p position, hi int64) {
	chunk := t.chunks[p.chunk]
	if p.index < len(chunk) && chunk[p.index].start == hi {
		return
	}
	end := t.find(hi)
	if end.chunk == p.chunk {
		t.chunks[p.chunk] = slices.Delete(chunk, p.index, end.index)
		return
	}
	t.chunks[p.chunk] = slices.Delete(chunk, p.index, len(chunk))
	t.chunks[end.chunk] = slices.Delete(t.chunks[end.chunk], 0, end.index)
	t.chunks = slices.Delete(t.chunks, p.chunk+1, end.chunk)
}
