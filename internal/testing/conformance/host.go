package conformance

import (
	"context"

	kf "github.com/kernflow/kernflow"
)

var hostSteps = topic{
	name:   "host",
	shared: []check{hostStepBetweenTransfers, eventsInsideAGraph},
	alone: []check{
		hostWithNoUsesIsABarrier, hostCannotWaitForTheDevice, afterWaits, afterInheritsTheError,
		awaitFollowsTheLatestRecord,
		eventsWithNoUsesAreBarriers, awaitWithNoRecord,
	},
}

func nothing(context.Context) error { return nil }

func hostStepBetweenTransfers(r *rig) {
	r.everyWay(func(as way) {
		x, host := r.ints(1, 2), make([]int32, 2)
		op := as(bump.Each(1, x), kf.Download(host, x), kf.Host("swap", func(context.Context) error {
			host[0], host[1] = 2*host[1], 2*host[0]
			return nil
		}, host), kf.Upload(x, host))
		r.stream().Do(op)
		r.stream().Do(op)
		holds(r, x, 10, 14)
	})
}

// isBarrier checks that op waits for earlier work, and later work for op, although
// they share no memory and no stream.
func isBarrier(r *rig, op kf.Op) {
	later := r.ints(0)
	release := r.hold(r.ints(0))
	defer release()
	futures := []*kf.Future{r.stream().Do(op), r.stream().Do(kf.Fill(later, 1))}
	stillPending(futures...)
	release()
	r.wait(futures...)
}

func hostWithNoUsesIsABarrier(r *rig) {
	r.everyWay(func(as way) { isBarrier(r, as(kf.Host("barrier", nothing))) })
}

func eventsWithNoUsesAreBarriers(r *rig) {
	r.everyWay(func(as way) {
		e := kf.NewEvent("barrier")
		isBarrier(r, as(kf.Record(e), kf.Await(e)))
	})
}

func hostCannotWaitForTheDevice(r *rig) {
	x := r.ints(0)
	for name, wait := range map[string]func(context.Context) error{
		"Read":  func(ctx context.Context) error { return errorOf(x.Read(ctx)) },
		"Write": func(ctx context.Context) error { return x.Write(ctx, []int32{1}) },
		"Sync":  r.dev.Sync,
		"Wait":  func(ctx context.Context) error { return r.dev.Do(kf.Fill(x, 1)).Wait(ctx) },
	} {
		r.part(name, func() { mentions(r.refused(kf.Host("impatient", wait)), "kernflow: ") })
	}
	r.works()
}

func afterWaits(r *rig) {
	r.everyWay(func(as way) {
		x, y := r.ints(0), r.ints(0)
		release := r.hold(x)
		defer release()
		op := as(kf.After(r.stream().Do(kf.Fill(x, 1)), bump.Each(1, y)))
		f := r.stream().Do(op)
		stillPending(f)
		release()
		r.wait(f)
		r.do(op)
		holds(r, y, 2)
	})
}

func afterInheritsTheError(r *rig) {
	r.everyWay(func(as way) {
		y := r.ints(0)
		is(r.refused(as(kf.After(r.stream().Do(failing(r.ints(0))), kf.Fill(y, 1)))), errPlanted)
		r.isSpoiled(y)
	})
}

func awaitFollowsTheLatestRecord(r *rig) {
	r.everyWay(func(as way) {
		e, x, y, unrelated := kf.NewEvent("e"), r.ints(0), r.ints(0), r.ints(0)
		record, await := as(kf.Record(e, x)), as(kf.Await(e, y))
		r.do(record)
		r.do(await)

		release := r.hold(x)
		defer release()
		r.stream().Do(record)
		waiting := r.stream().Do(await)
		writer := r.stream().Do(kf.Fill(y, 1))
		// A later Record does not concern an Await that is already submitted.
		r.do(kf.Record(e, unrelated))
		r.do(kf.Await(e, unrelated))
		stillPending(waiting, writer)
		release()
		r.wait(waiting, writer)
	})
}

func eventsInsideAGraph(r *rig) {
	r.everyWay(func(as way) {
		e, x, y := kf.NewEvent("e"), r.ints(0), r.ints(0)
		op := as(bump.Each(1, x), kf.Record(e, x), kf.Await(e, y), bump.Each(x, y))
		r.do(op)
		r.do(op)
		holds(r, y, 3)
	})
}

func awaitWithNoRecord(r *rig) {
	r.everyWay(func(as way) {
		mentions(r.refused(as(kf.Await(kf.NewEvent("never")))), "never")
		r.works()
	})
}
