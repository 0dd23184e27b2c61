package conformance

import (
	"context"
	"errors"

	kf "github.com/kernflow/kernflow"
)

var failures = topic{
	name: "failures",
	alone: []check{
		failureSpoilsWhatItShouldHaveWritten, spoilageSpreads, overwritingHeals, healingIsByRange, wrongArgumentSpoils,
		failureInAGraph, failureThatComesLate, syncReportsAnErrorOnce, closeReportsAnUnseenError, allReportsAnError,
		panicsAreErrors,
	},
}

var errPlanted = errors.New("a planted failure")

func failing(uses ...any) kf.Op {
	return kf.Host("failing", func(context.Context) error { return errPlanted }, uses...)
}

func (r *rig) spoil(uses ...any) { is(r.refused(failing(uses...)), errPlanted) }

func (r *rig) isSpoiled(b *kf.Buffer[int32]) { is(errorOf(b.Read(r.ctx)), errPlanted) }

func failureSpoilsWhatItShouldHaveWritten(r *rig) {
	x, input := from(r, ramp(9, 0)), r.ints(5)
	r.spoil(x.Slice(3, 6), kf.ReadOnly(input))
	r.isSpoiled(x)
	r.isSpoiled(x.Slice(5, 7))
	holds(r, x.Slice(0, 3), 0, 1, 2)
	holds(r, x.Slice(6, 9), 6, 7, 8)
	holds(r, input, 5)
	r.works()
}

func spoilageSpreads(r *rig) {
	r.everyWay(func(as way) {
		x, y, z, w := r.ints(1), r.ints(2), r.ints(3), r.ints(4)
		r.spoil(x)
		r.dev.Do(as(add.Each(1, x, y)))
		r.stream().Do(as(kf.Copy(z, y)))
		r.dev.Do(as(bump.Each(z, w)))
		r.isSpoiled(w)
		is(r.refused(as(kf.Download(make([]int32, 1), w))), errPlanted)
		is(r.refused(as(kf.If(w, kf.Fill(r.ints(0), 1), nil))), errPlanted)
		is(r.refused(as(bump.Each(1, x))), errPlanted)
	})
}

func overwritingHeals(r *rig) {
	for name, heal := range map[string]func(x *kf.Buffer[int32]) kf.Op{
		"Fill":      func(x *kf.Buffer[int32]) kf.Op { return kf.Fill(x, 7) },
		"Upload":    func(x *kf.Buffer[int32]) kf.Op { return kf.Upload(x, []int32{7}) },
		"Copy":      func(x *kf.Buffer[int32]) kf.Op { return kf.Copy(x, r.ints(7)) },
		"reduction": func(x *kf.Buffer[int32]) kf.Op { return total.Each(r.ints(3, 4), x) },
	} {
		r.everyWay(func(as way) {
			x := r.ints(0)
			r.spoil(x)
			if err := r.dev.Do(as(heal(x), bump.Each(1, x))).Wait(r.ctx); err != nil {
				failf("%s did not heal: %v", name, err)
			}
			holds(r, x, 8)
		})
	}
	x := r.ints(0)
	r.spoil(x)
	ok(x.Write(r.ctx, []int32{7}))
	holds(r, x, 7)

	// Nor does the pool hand spoilage on with the memory.
	r.spoil(x)
	_ = x.Close()
	holds(r, zeros[int32](r, 1), 0)
}

func healingIsByRange(r *rig) {
	x := zeros[int32](r, 6)
	r.spoil(x)
	r.do(kf.Fill(x.Slice(2, 4), 1))
	holds(r, x.Slice(2, 4), 1, 1)
	r.isSpoiled(x.Slice(1, 3))
	r.isSpoiled(x.Slice(3, 5))
	r.do(kf.Fill(x.Slice(0, 2), 2), kf.Fill(x.Slice(4, 6), 3))
	holds(r, x, 2, 2, 1, 1, 3, 3)
}

func wrongArgumentSpoils(r *rig) {
	r.spoiled.Store(true)
	r.everyWay(func(as way) {
		x, y := r.ints(1), r.ints(2)
		r.dev.Do(as(add.Each(1.5, x, y)))
		blames(errorOf(y.Read(r.ctx)), "add", "a")
		holds(r, x, 1)
	})
}

func failureInAGraph(r *rig) {
	r.everyWay(func(as way) {
		before, x, after := r.ints(1), r.ints(2), r.ints(3)
		is(r.refused(as(bump.Each(1, before), failing(x), add.Each(1, x, after))), errPlanted)
		holds(r, before, 2)
		r.isSpoiled(after)
	})
}

// The readers are submitted before anybody can know that the writer will fail.
func failureThatComesLate(r *rig) {
	r.spoiled.Store(true)
	x, y, healed := r.ints(1), r.ints(2), r.ints(3)
	release := r.hold(x)
	r.stream().Do(failing(x, healed))
	reader := r.stream().Do(add.Each(1, x, y))
	healer := r.stream().Do(kf.Fill(healed, 9))
	release()
	is(reader.Wait(r.ctx), errPlanted)
	r.wait(healer)
	r.isSpoiled(y)
	holds(r, healed, 9)
}

func syncReportsAnErrorOnce(r *rig) {
	r.stream().Do(failing(r.ints(0)))
	is(r.dev.Sync(r.ctx), errPlanted)
	ok(r.dev.Sync(r.ctx))

	is(r.dev.Do(failing(r.ints(0))).Wait(r.ctx), errPlanted)
	ok(r.dev.Sync(r.ctx))

	x := r.ints(0)
	r.dev.Do(failing(x))
	r.isSpoiled(x)
	ok(r.dev.Sync(r.ctx))

	r.dev.Do(bump.Each(1.5, r.ints(0)))
	r.dev.Do(failing())
	blames(r.dev.Sync(r.ctx), "bump", "a")
	r.spoiled.Store(true)
}

func closeReportsAnUnseenError(r *rig) {
	r.spoiled.Store(true)
	r.receive(r.dev.Do(failing(r.ints(0))).Done())
	is(r.dev.Close(), errPlanted)
}

func allReportsAnError(r *rig) {
	x := r.ints(0)
	release := r.hold(x)
	all := kf.All(r.dev.Do(failing(r.ints(0))), r.stream().Do(kf.Fill(x, 1)))
	stillPending(all)
	release()
	is(r.failed(all), errPlanted)
}

func panicsAreErrors(r *rig) {
	r.everyWay(func(as way) {
		mentions(r.refused(as(kf.Host("brittle", func(context.Context) error { panic("snapped") }))),
			"brittle", "snapped")
		mentions(r.refused(as(kf.Dynamic("fragile", func(*kf.Scope) kf.Op { panic("cracked") }))), "fragile", "cracked")
		r.works()
	})
}
