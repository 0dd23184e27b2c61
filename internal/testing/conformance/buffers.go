package conformance

import (
	"context"
	"fmt"
	"slices"

	kf "github.com/kernflow/kernflow"
)

var buffers = topic{
	name: "buffers",
	shared: []check{
		viewsAtAnyOffset, sliceOutOfRangePanics, emptyBuffers, transfersOfEverySize, transfersReadTheSliceAtEachLaunch,
		writeHasFinishedWithItsData, copyIsMemmove, copyAtOffsetsOnBothSides, fillOfEveryWidth, hostBuffers,
	},
	alone: []check{reusedMemoryIsZeroed, cancelledWriteHasFinishedWithItsData, closedMemoryOutlivesItsWork},
}

func reusedMemoryIsZeroed(r *rig) {
	for _, n := range []int{1, 1000, 300_000} {
		for range 3 {
			b := zeros[int32](r, n)
			same("Len", b.Len(), n)
			holds(r, b, make([]int32, n)...)
			r.dev.Do(kf.Fill(b, -1))
			ok(b.Close())
		}
	}
}

func viewsAtAnyOffset(r *rig) {
	const n = 600
	want := ramp(n, 0)
	b := from(r, want)
	for _, lo := range []int{0, 1, 2, 3, 5, 31, 33, 257} {
		for _, length := range []int{1, 2, 7, 64, 259} {
			view := b.Slice(lo, n).Slice(1, 1+length)
			same("Len", view.Len(), length)
			r.dev.Do(bump.Each(1000, view))
			for i := range length {
				want[lo+1+i] += 1000
			}
			holds(r, view, want[lo+1:][:length]...)
		}
	}
	ok(b.Slice(3, 5).Write(r.ctx, []int32{-1, -2}))
	want[3], want[4] = -1, -2
	holds(r, b, want...)
}

func sliceOutOfRangePanics(r *rig) {
	view := zeros[int32](r, 10).Slice(2, 6)
	for _, bounds := range [][2]int{{-1, 2}, {3, 2}, {0, 5}, {5, 5}} {
		expect(panics(func() { view.Slice(bounds[0], bounds[1]) }), "Slice%v of 4 elements did not panic", bounds)
	}
	same("the length of the view at the end", view.Slice(4, 4).Len(), 0)
}

func emptyBuffers(r *rig) {
	whole := r.ints(1, 2, 3)
	r.everyWay(func(as way) {
		for _, empty := range []*kf.Buffer[int32]{zeros[int32](r, 0), r.ints(), whole.Slice(1, 1), whole.Slice(3, 3)} {
			r.do(as(kf.Fill(empty, 9), kf.Copy(empty, whole.Slice(0, 0)), bump.Each(1, empty),
				kf.Upload(empty, nil), kf.Download(nil, empty)))
			ok(empty.Write(r.ctx, nil))
			holds(r, empty)
		}
		r.do(as())
	})
	r.do()
	holds(r, whole, 1, 2, 3)
}

// The sizes lie on both sides of those at which a transfer may change its route.
func transfersOfEverySize(r *rig) {
	for _, n := range []int{1, 3, 4097, 64 << 10, 64<<10 + 1, 1<<20 + 7, 37<<20 + 5} {
		r.part(fmt.Sprint(n, " bytes"), func() {
			data := series(n, func(i int) uint8 { return uint8(i + i>>8 + i>>16 + i>>24) })
			b := zeros[uint8](r, n+2)
			defer b.Close()
			inner, back := b.Slice(1, n+1), make([]uint8, n+2)
			r.do(kf.Upload(inner, data), kf.Download(back[1:n+1], inner))
			padded := slices.Concat([]uint8{0}, data, []uint8{0})
			equal(back, padded)
			holds(r, b, padded...)

			slices.Reverse(data)
			ok(inner.Write(r.ctx, data))
			holds(r, inner, data...)
		})
	}
}

func transfersReadTheSliceAtEachLaunch(r *rig) {
	r.everyWay(func(as way) {
		in, out, x := make([]int32, 100), make([]int32, 100), zeros[int32](r, 100)
		op := as(kf.Upload(x, in), bump.Each(1, x), kf.Download(out, x))
		for launch := range int32(3) {
			copy(in, ramp(100, 10*launch))
			r.do(op)
			equal(out, ramp(100, 10*launch+1))
		}
	})
}

func writeHasFinishedWithItsData(r *rig) {
	for _, n := range []int{10, 1 << 20} {
		data := ramp(n, 0)
		b := from(r, data)
		clear(data)
		holds(r, b, ramp(n, 0)...)

		data = ramp(n, 5)
		ok(b.Write(r.ctx, data))
		clear(data)
		holds(r, b, ramp(n, 5)...)
	}
}

func cancelledWriteHasFinishedWithItsData(r *rig) {
	for _, n := range []int{10, 1 << 18} {
		b, data := from(r, times[int32](n, 1)), times[int32](n, 2)
		release := r.hold(b)
		ctx, cancel := context.WithTimeout(r.ctx, headStart)
		err := b.Write(ctx, data)
		cancel()
		clear(data)
		release()
		got := read(r, b)
		expect(got[0] == 2 || err != nil && got[0] == 1,
			"after a Write that returned %v the buffer holds %d", err, got[0])
		equal(got, times(n, got[0]))
	}
}

func copyIsMemmove(r *rig) {
	for _, c := range []struct{ dst, src, n int }{
		{0, 0, 9}, {1, 0, 9}, {0, 1, 9}, {3, 100, 1000}, {100, 3, 1000}, {1, 0, 500_000}, {0, 1, 500_000},
		{70_001, 0, 500_000},
	} {
		r.everyWay(func(as way) {
			want := ramp(c.n+max(c.dst, c.src)+1, 0)
			b := from(r, want)
			r.do(as(kf.Copy(b.Slice(c.dst, c.dst+c.n), b.Slice(c.src, c.src+c.n))))
			copy(want[c.dst:], want[c.src:c.src+c.n])
			holds(r, b, want...)
		})
	}
}

func copyAtOffsetsOnBothSides(r *rig) {
	data := series(300, func(i int) uint8 { return uint8(i + 1) })
	src := from(r, data)
	for _, c := range []struct{ dst, src int }{{0, 7}, {7, 0}, {3, 5}, {16, 32}} {
		dst, want := zeros[uint8](r, 300), make([]uint8, 300)
		r.do(kf.Copy(dst.Slice(c.dst, c.dst+201), src.Slice(c.src, c.src+201)))
		copy(want[c.dst:], data[c.src:c.src+201])
		holds(r, dst, want...)
	}
}

func fillOfEveryWidth(r *rig) {
	fills(r, int8(-3))
	fills(r, kf.NewFloat16(1.5))
	fills(r, kf.NewBFloat16(-2.5))
	fills(r, float32(0.1))
	fills(r, uint64(0x0102030405060708))
	fills(r, [3]uint8{1, 2, 3})
	fills(r, particle{1, 2, 3})
	fills(r, [2]float64{1, -1})
	fills(r, [33]int32{0: 1, 17: 2, 32: 3})
}

func fills[T comparable](r *rig, value T) {
	r.part(fmt.Sprintf("%T", value), func() {
		for _, n := range []int{1, 1001} {
			b, edge := zeros[T](r, n+2), make([]T, 1)
			r.do(kf.Fill(b.Slice(1, n+1), value))
			holds(r, b, slices.Concat(edge, times(n, value), edge)...)
		}
	})
}

func hostBuffers(r *rig) {
	const n = 100_000
	host := must(kf.AllocHost[int32](r.dev, n))
	data, x := host.Data(), zeros[int32](r, n)
	equal(data, make([]int32, n))
	copy(data, ramp(n, 0))
	r.do(kf.Upload(x, data), bump.Each(1, x), kf.Download(data[1:], x.Slice(1, n)))
	equal(data, slices.Concat([]int32{0}, ramp(n-1, 2)))
	ok(host.Close())
}

func closedMemoryOutlivesItsWork(r *rig) {
	const n = 64
	x, y := from(r, times[int32](n, 7)), zeros[int32](r, n)
	release := r.hold(y)
	f := r.stream().Do(dawdle.Each(spins, x, y))
	ok(x.Close())
	// If the pool hands out x's memory again, these overwrite it.
	for range 4 {
		from(r, times[int32](n, -1))
	}
	release()
	r.wait(f)
	holds(r, y, times[int32](n, 7)...)
}
