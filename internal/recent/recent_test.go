package recent

import (
	"slices"
	"testing"
)

func TestEvictsWhatWasUsedLongestAgo(t *testing.T) {
	var l List[int]
	for i := range Limit {
		if _, full := l.Add(i); full {
			t.Fatalf("the list is full at %d items", i)
		}
	}
	if item, found := l.Find(func(i int) bool { return i == 0 }); !found || item != 0 {
		t.Fatalf("Find gives %d, %t", item, found)
	}
	if evicted, full := l.Add(Limit); !full || evicted != 1 {
		t.Errorf("Add evicts %d, %t; want 1", evicted, full)
	}
	if _, found := l.Find(func(i int) bool { return i == 1 }); found || !slices.Equal(l[:3], []int{Limit, 0, Limit - 1}) {
		t.Errorf("the list is %v", l)
	}
}
