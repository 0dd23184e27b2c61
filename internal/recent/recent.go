// Package recent keeps the few things of a kind that were used last. It is for those
// that are found by comparing them; a cache with keys uses golang-lru.
package recent

import "slices"

// Limit is the most items in a List. It is the number of shapes that a graph keeps.
const Limit = 8

// List holds items, the most recently used first.
type List[T any] []T

// Find returns the first item that matches, which is then the most recently used.
func (l List[T]) Find(matches func(T) bool) (item T, found bool) {
	i := slices.IndexFunc(l, matches)
	if i < 0 {
		return item, false
	}
	item = l[i]
	copy(l[1:], l[:i])
	l[0] = item
	return item, true
}

// Add puts item first. If the list was full, it returns the item that made room.
func (l *List[T]) Add(item T) (evicted T, full bool) {
	full = len(*l) == Limit
	if full {
		evicted = (*l)[Limit-1]
		*l = (*l)[:Limit-1]
	}
	*l = slices.Insert(*l, 0, item)
	return evicted, full
}
