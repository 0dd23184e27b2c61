package hazard

import (
	"maps"
	"math/rand/v2"
	"testing"
)

// The reference keeps one writer and one set of readers for every byte.
func TestTrackerAgreesWithBytewiseModel(t *testing.T) {
	const size = 2000
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		oldest := 0
		tracker := Tracker[int]{Stale: func(user int, _ bool) bool { return user < oldest }}
		var writers [size]int
		var readers [size][]int
		for user := 1; user < 3000; user++ {
			if seed%2 == 1 {
				oldest = user - 300
			}
			lo := rng.Int64N(size)
			hi := min(size, lo+rng.Int64N([]int64{4, 4, 4, 40}[rng.IntN(4)]))
			if rng.IntN(500) == 0 {
				hi = size
			}
			write := rng.IntN(2) == 0
			want, got := map[int]bool{}, map[int]bool{}
			for x := lo; x < hi; x++ {
				want[writers[x]] = true
				if !write {
					readers[x] = append(readers[x], user)
					continue
				}
				for _, reader := range readers[x] {
					want[reader] = true
				}
				writers[x], readers[x] = user, nil
			}
			tracker.Conflicts(lo, hi, write, func(c Conflict[int]) { got[c.User] = true })
			tracker.Record(lo, hi, write, user)
			gone := func(user int, _ bool) bool { return user < max(oldest, 1) }
			maps.DeleteFunc(want, gone)
			maps.DeleteFunc(got, gone)
			if !maps.Equal(got, want) {
				t.Fatalf("seed %d: use %d of [%d, %d) waits for %v, want %v", seed, user, lo, hi, got, want)
			}
		}
	}
}

func TestTrackerForgetsStaleUsers(t *testing.T) {
	tracker := Tracker[int]{Stale: func(int, bool) bool { return true }}
	for i := range int64(100_000) {
		tracker.Record(2*i, 2*i+1, i%2 == 0, int(i+1))
	}
	if len(tracker.chunks) > 4 {
		t.Errorf("%d chunks are left", len(tracker.chunks))
	}
}

func TestWholeReadsJoinFinishedSlices(t *testing.T) {
	const slices = 10_000
	oldest := 0
	tracker := Tracker[int]{Stale: func(user int, _ bool) bool { return user < oldest }}
	for i := range int64(slices) {
		tracker.Record(i, i+1, true, int(i+1))
	}
	for oldest = slices + 1; oldest < slices+5; oldest++ {
		tracker.Record(0, slices, false, oldest)
	}
	if len(tracker.chunks) > 1 {
		t.Errorf("every read still goes through %d chunks", len(tracker.chunks))
	}
}
