package conformance

import (
	"context"
	"runtime"
	"time"

	kf "github.com/kernflow/kernflow"
)

// These checks are where two features meet.
var corners = topic{
	name: "corners",
	alone: []check{
		brokenProgramFailsEveryLaunch, closedStreamSpoils, failedVerifySpoilsNothing, seenErrorStillSpoilsASlice,
		syncReportsAnotherDevicesError, onlyDoIsHeldBack, closeDuringBuildIsNoError, hostCannotWaitForADeviceItHolds,
		runawayDynamicIsRefused, listOfUsesIsNoSlice, spoiledBufferIsCollected, afterWithNoWorkStillWaits,
	},
}

func brokenProgramFailsEveryLaunch(r *rig) {
	broken := kf.NewProgram(kf.OpenCL, "kernel void k(global int* x) {}", kf.Define("no name", 1)).Kernel("k")
	g := r.graph("g", broken.Over(kf.D1(1), r.ints(0)))
	for range 2 {
		mentions(r.refused(g), "no name")
	}
}

func closedStreamSpoils(r *rig) {
	x, stream := r.ints(1), r.stream()
	ok(stream.Close())
	stream.Do(kf.Fill(x, 2))
	is(errorOf(x.Read(r.ctx)), kf.ErrClosed)
	ok(r.dev.Sync(r.ctx))
}

func failedVerifySpoilsNothing(r *rig) {
	x, y := r.ints(1), r.ints(2)
	g := r.graph("g", add.Each(1, x, y))
	r.spoil(y)
	is(g.Verify(r.ctx, r.dev), errPlanted)
	holds(r, x, 1)
	r.isSpoiled(y)
	ok(y.Close())
	is(g.Verify(r.ctx, r.dev), kf.ErrClosed)
	holds(r, x, 1)
}

func seenErrorStillSpoilsASlice(r *rig) {
	x, y, host := r.ints(1), r.ints(2), make([]int32, 1)
	r.spoil(x)
	r.receive(r.dev.Do(kf.Download(host, x)).Done())
	r.dev.Do(kf.Upload(y, host))
	r.isSpoiled(y)
	ok(r.dev.Sync(r.ctx))

	r.dev.Do(kf.Download(host, x))
	is(r.dev.Sync(r.ctx), errPlanted)
	r.do(kf.Upload(y, host))
}

func syncReportsAnotherDevicesError(r *rig) {
	other := r.twin()
	x := other.ints(1)
	other.dev.Do(failing(x))
	r.dev.Do(kf.Copy(r.ints(0), x))
	is(r.dev.Sync(r.ctx), errPlanted)
	ok(other.dev.Sync(r.ctx))
}

func onlyDoIsHeldBack(r *rig) {
	x := r.ints(0)
	release := r.hold(x)
	r.dev.Do(times(kf.MaxUnfinished, kf.Fill(x, 1))...)
	brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	is(errorOf(x.Read(brief)), context.DeadlineExceeded)
	is(x.Write(brief, []int32{2}), context.DeadlineExceeded)
	holds(r, zeros[int32](r, 1), 0)
	holds(r, r.ints(3), 3)
	release()
	holds(r, x, 2)
}

func closeDuringBuildIsNoError(r *rig) {
	scratch := kf.Temp[int32](1)
	for range 10 {
		g := kf.NewGraph("g", bump.Each(1, scratch))
		built := r.dev.Build(g)
		ok(g.Close())
		r.wait(built)
		is(r.failed(r.dev.Build(g)), kf.ErrClosed)
	}
}

func hostCannotWaitForADeviceItHolds(r *rig) {
	x := r.twin().ints(0)
	mentions(r.refused(kf.Host("impatient", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return errorOf(x.Read(ctx))
	}, x)), "cannot wait")
}

func runawayDynamicIsRefused(r *rig) {
	var self kf.Op
	self = kf.Dynamic("self", func(*kf.Scope) kf.Op { return kf.Group("", self, self) })
	r.everyWay(func(as way) { mentions(r.refused(as(self)), "nested") })
}

func listOfUsesIsNoSlice(r *rig) {
	uses := []any{r.ints(0)}
	blames(r.refused(kf.Host("forgetful", nothing, uses)), "forgetful", "uses")
}

func spoiledBufferIsCollected(r *rig) {
	before := r.dev.Stats().BytesInUse
	r.spoil(must(kf.Alloc[int32](r.dev, 1000)))
	r.eventually("the buffer is collected", func() bool {
		runtime.GC()
		return r.dev.Stats().BytesInUse == before
	})
}

func afterWithNoWorkStillWaits(r *rig) {
	failed := r.dev.Do(failing(r.ints(0)))
	r.everyWay(func(as way) {
		for _, idle := range []kf.Op{
			nil, kf.Group("idle"), r.graph("idle"),
			kf.Dynamic("idle", func(*kf.Scope) kf.Op { return nil }),
		} {
			is(r.refused(as(kf.After(failed, idle))), errPlanted)
		}
	})
}
