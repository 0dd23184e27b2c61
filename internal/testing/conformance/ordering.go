package conformance

import (
	"context"
	"sync/atomic"
	"time"

	kf "github.com/kernflow/kernflow"
)

var ordering = topic{
	name:   "ordering",
	shared: []check{slowReaderSeesTheOldValue, chainAcrossStreams, goSlicesOrderTransfers, futures, burstKeepsItsOrder},
	alone: []check{
		hazardsOfDeviceMemory, hazardsOfGoSlices, writeWaitsForEveryReader, usesAddsHazards, contextEndsOnlyTheWait,
		doHoldsBackOnlyPastTheLimit, syncWaitsForEveryStream, closeDrainsAndRefuses, closedStreamRefuses,
	},
}

func slowReaderSeesTheOldValue(r *rig) {
	slowReaderThenWriter(r, func(spins int, x, y *kf.Buffer[int32]) kf.Op { return dawdle.Each(spins, x, y) })
}

// slowReaderThenWriter fails if only the last reader of memory is tracked.
func slowReaderThenWriter(r *rig, reader func(spins int, x, y *kf.Buffer[int32]) kf.Op) {
	const n = 64
	try := func(run func(ops ...kf.Op)) {
		x, slow, fast := zeros[int32](r, n), zeros[int32](r, n), zeros[int32](r, n/2)
		// The first round compiles, which would hide a race.
		for old := range int32(3) {
			r.do(kf.Fill(x, old))
			run(reader(spins, x, slow), reader(0, x, fast), kf.Fill(x, -1))
			holds(r, slow, times(n, old)...)
			holds(r, fast, times(n/2, old)...)
			holds(r, x, times[int32](n, -1)...)
		}
	}
	r.everyWay(func(as way) { try(func(ops ...kf.Op) { r.dev.Do(as(ops...)) }) })
	r.part("streams", func() {
		streams := series(3, func(int) *kf.Stream { return r.stream() })
		try(func(ops ...kf.Op) {
			for i, op := range ops {
				streams[i].Do(op)
			}
		})
	})
}

func chainAcrossStreams(r *rig) {
	const n, steps = 1000, 300
	streams := series(4, func(int) *kf.Stream { return r.stream() })
	x, y := zeros[int32](r, n), zeros[int32](r, n)
	for step := range steps {
		streams[step%len(streams)].Do(add.Each(1, x, y))
		x, y = y, x
	}
	holds(r, x, times[int32](n, steps)...)
}

var (
	stirIn  = kf.For("stirIn", "uint32_t a, uint32_t& x", "x = 3*x + a;")
	stirBy  = kf.For("stirBy", "uint32_t a, uint32_t& x", "x = (x ^ a) + (x >> 3);")
	stirred = kf.For("stirred", "const uint32_t& x, sum uint32_t& total", "total += x;")
)

// A device may gather the launches of a burst, whatever their kernels and sizes.
func burstKeepsItsOrder(r *rig) {
	const n, steps = 3000, 700
	x, total := zeros[uint32](r, n), zeros[uint32](r, 1)
	want, sum := make([]uint32, n), uint32(0)
	// The first round compiles, and only the later ones are bursts.
	for round := range 3 {
		var ops []kf.Op
		for step := range steps {
			lo, hi := step%7, n-step*step%2500
			part, view, a := want[lo:hi], x.Slice(lo, hi), uint32(step+round)
			switch {
			case step%97 == 0:
				ops = append(ops, kf.Fill(x.Slice(lo, lo+1), 0))
				part[0] = 0
			case step%5 == 0:
				ops, sum = append(ops, stirred.Each(view, total)), 0
				for _, v := range part {
					sum += v
				}
			case step%3 == 0:
				ops = append(ops, stirBy.Each(total, view))
				for i, v := range part {
					part[i] = (v ^ sum) + v>>3
				}
			default:
				ops = append(ops, stirIn.Each(a, view))
				for i, v := range part {
					part[i] = 3*v + a
				}
			}
		}
		if round < 2 {
			r.dev.Do(ops...)
		} else {
			for _, op := range ops {
				r.dev.Do(op)
			}
		}
		holds(r, x, want...)
	}
}

func goSlicesOrderTransfers(r *rig) {
	for _, n := range []int{64, 100_000} {
		x, y, z := from(r, times[int32](n, 7)), zeros[int32](r, n), zeros[int32](r, n-1)
		host := make([]int32, n)
		r.stream().Do(dawdle.Each(spins*64/n, x, y), kf.Download(host, y))
		r.stream().Do(kf.Upload(z, host[1:]))
		r.wait(r.stream().Do(kf.Download(host, from(r, ramp(n, 0)))))
		holds(r, z, times[int32](n-1, 7)...)
		equal(host, ramp(n, 0))
	}
}

func futures(r *rig) {
	x := r.ints(0)
	first, second := r.dev.Do(bump.Each(1, x)), r.stream().Do(bump.Each(1, x))
	// Done must fire although nobody calls Wait.
	r.receive(second.Done())
	r.eventually("the first future is ready", first.Ready)
	r.receive(kf.All(first, second).Done())
	r.wait(first, second, first)
	r.wait()
	holds(r, x, 2)
}

// A hazard is work that meets a step that holds elements 4 to 8 of some memory.
type hazard struct {
	name                 string
	heldToRead, reads    bool
	lo, hi               int
	waitsForTheHeldRange bool
}

var hazards = []hazard{
	{"read after write", false, true, 7, 9, true},
	{"write after write", false, false, 0, 5, true},
	{"write after read", true, false, 5, 6, true},
	{"read after read", true, true, 4, 8, false},
	{"write just below", false, false, 0, 4, false},
	{"write just above", false, false, 8, 12, false},
	{"empty range inside", false, false, 6, 6, false},
}

func (h hazard) try(r *rig, held any, op kf.Op) {
	r.part(h.name, func() {
		if h.heldToRead {
			held = kf.ReadOnly(held)
		}
		release := r.hold(held)
		defer release()
		f := r.stream().Do(op)
		if h.waitsForTheHeldRange {
			stillPending(f)
			release()
		}
		r.wait(f)
	})
}

func hazardsOfDeviceMemory(r *rig) {
	r.wait(r.dev.Build(add))
	for _, h := range hazards {
		x := zeros[int32](r, 12)
		src, dst := zeros[int32](r, h.hi-h.lo), x.Slice(h.lo, h.hi)
		if h.reads {
			src, dst = dst, src
		}
		h.try(r, x.Slice(4, 8), add.Each(1, src, dst))
		h.try(r, x.Slice(4, 8), r.graph("graph", add.Each(1, src, dst)))
	}
}

func hazardsOfGoSlices(r *rig) {
	for _, h := range hazards {
		host, x := make([]int32, 12), zeros[int32](r, h.hi-h.lo)
		op := kf.Download(host[h.lo:h.hi], x)
		if h.reads {
			op = kf.Upload(x, host[h.lo:h.hi])
		}
		h.try(r, host[4:8], op)
	}
}

func writeWaitsForEveryReader(r *rig) {
	for last := range 3 {
		x := zeros[int32](r, 12)
		releases := series(3, func(i int) func() { return r.hold(kf.ReadOnly(x.Slice(i, 6+i))) })
		write := r.stream().Do(kf.Fill(x.Slice(5, 6), 1))
		releases[(last+1)%3]()
		releases[(last+2)%3]()
		stillPending(write)
		releases[last]()
		r.wait(write)
	}
}

func usesAddsHazards(r *rig) {
	r.works()
	r.everyWay(func(as way) {
		hidden, y := r.ints(0), r.ints(0)
		release := r.hold(kf.ReadOnly(hidden))
		defer release()
		r.do(as(kf.Uses(bump.Each(1, y), kf.ReadOnly(hidden))))
		f := r.dev.Do(as(kf.Uses(bump.Each(1, y), hidden)))
		stillPending(f)
		release()
		holds(r, y, 2)
	})
}

func contextEndsOnlyTheWait(r *rig) {
	x := r.ints(1)
	release := r.hold(x)
	f := r.dev.Do(bump.Each(1, x))
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	is(f.Wait(ctx), context.Canceled)
	is(errorOf(x.Read(ctx)), context.Canceled)
	is(r.dev.Sync(ctx), context.Canceled)
	ctx, cancel = context.WithTimeout(r.ctx, headStart)
	defer cancel()
	is(f.Wait(ctx), context.DeadlineExceeded)
	release()
	r.wait(f)
	holds(r, x, 2)
}

func doHoldsBackOnlyPastTheLimit(r *rig) {
	const ops = 2 * kf.MaxUnfinished
	r.works()
	x := r.ints(0)
	release := r.hold(x)
	var submitted atomic.Int64
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for range ops {
			r.dev.Do(bump.Each(1, x))
			submitted.Add(1)
		}
	}()
	r.eventually("Do has taken as many ops as it says", func() bool { return submitted.Load() >= kf.MaxUnfinished-1 })
	time.Sleep(headStart)
	expect(submitted.Load() <= kf.MaxUnfinished+1,
		"Do took %d unfinished ops, with a limit of %d", submitted.Load(), kf.MaxUnfinished)
	release()
	r.receive(finished)
	holds(r, x, ops)
}

func syncWaitsForEveryStream(r *rig) {
	x, out := r.ints(1), make([]int32, 1)
	time.AfterFunc(headStart, r.hold(x))
	f := r.stream().Do(bump.Each(1, x), kf.Download(out, x))
	ok(r.dev.Sync(r.ctx))
	expect(f.Ready(), "a future is not ready after Sync")
	equal(out, []int32{2})
}

func closeDrainsAndRefuses(r *rig) {
	r.spoiled.Store(true)
	x, out, stream := r.ints(1), make([]int32, 1), r.stream()
	time.AfterFunc(headStart, r.hold(x))
	f := stream.Do(bump.Each(1, x), kf.Download(out, x))
	ok(r.dev.Close())
	equal(out, []int32{2})
	r.wait(f)

	is(r.refused(bump.Each(1, x)), kf.ErrClosed)
	is(r.failed(stream.Do(bump.Each(1, x))), kf.ErrClosed)
	is(r.failed(r.dev.Build(bump)), kf.ErrClosed)
	is(errorOf(x.Read(r.ctx)), kf.ErrClosed)
	is(errorOf(kf.Alloc[int32](r.dev, 1)), kf.ErrClosed)
	is(errorOf(r.dev.NewStream()), kf.ErrClosed)
}

func closedStreamRefuses(r *rig) {
	before := r.dev.Stats().Streams
	x, stream := r.ints(1), r.stream()
	same("Streams", r.dev.Stats().Streams, before+1)
	f := stream.Do(bump.Each(1, x))
	ok(stream.Close())
	r.wait(f)
	holds(r, x, 2)
	same("Streams", r.dev.Stats().Streams, before)
	is(r.failed(stream.Do(bump.Each(1, x))), kf.ErrClosed)
	r.works()
}
