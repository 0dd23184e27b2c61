package main

import (
	"math"
	"sync"

	kf "github.com/kernflow/kernflow"
)

const (
	kmeansRounds = 10
	clusters     = 32
	// Coordinates are whole numbers below this, so the result is exact in any order.
	kmeansExtent = 1024
)

var (
	assign = kf.For("assign", "int k, const int* cx, const int* cy, const int& x, const int& y, int& label", `
		int least = 0x7fffffff;
		for (int c = 0; c < k; c++) {
			int dx = x - cx[c], dy = y - cy[c], d = dx*dx + dy*dy;
			if (d < least) { least = d; label = c; }
		}`)
	gather = kf.For("gather", "const int& x, const int& y, const int& label, int* sumX, int* sumY, int* members",
		"atomic_add(&sumX[label], x); atomic_add(&sumY[label], y); atomic_add(&members[label], 1);")
	centre = kf.For("centre", "const int& total, const int& members, int& c", "if (members > 0) c = total / members;")
)

// kmeans clusters n points in a plane, starting from the first few.
func kmeans(n int) workload {
	want := sync.OnceValue(func() []float64 { return kmeansInGo(n) })
	return workload{units: kmeansRounds, reps: 9, want: want, build: func(r *rig) trial {
		xs, ys := noises[int32](1, n, kmeansExtent), noises[int32](2, n, kmeansExtent)
		x, y, label := input(r, xs), input(r, ys), alloc[int32](r, n)
		cx, cy := input(r, xs[:clusters]), input(r, ys[:clusters])
		sumX, sumY, members := alloc[int32](r, clusters), alloc[int32](r, clusters), alloc[int32](r, clusters)
		return trial{output: output(r, label), run: r.replay("kmeans", kf.Repeat(kmeansRounds,
			kf.Fill(sumX, 0), kf.Fill(sumY, 0), kf.Fill(members, 0),
			assign.Each(clusters, cx, cy, x, y, label),
			gather.Each(x, y, label, sumX, sumY, members),
			centre.Each(sumX, members, cx),
			centre.Each(sumY, members, cy),
		))}
	}}
}

func kmeansInGo(n int) []float64 {
	x, y, label := noises[int32](1, n, kmeansExtent), noises[int32](2, n, kmeansExtent), make([]int32, n)
	cx, cy := [clusters]int32(x), [clusters]int32(y)
	for range kmeansRounds {
		var sumX, sumY, members [clusters]int32
		for i := range label {
			least := int32(math.MaxInt32)
			for c := range int32(clusters) {
				if dx, dy := x[i]-cx[c], y[i]-cy[c]; dx*dx+dy*dy < least {
					least, label[i] = dx*dx+dy*dy, c
				}
			}
			sumX[label[i]] += x[i]
			sumY[label[i]] += y[i]
			members[label[i]]++
		}
		for c, m := range members {
			if m > 0 {
				cx[c], cy[c] = sumX[c]/m, sumY[c]/m
			}
		}
	}
	return widen(label)
}
