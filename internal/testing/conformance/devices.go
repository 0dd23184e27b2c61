package conformance

import kf "github.com/kernflow/kernflow"

var twoDevices = topic{
	name:   "devices",
	shared: []check{infoDescribesTheDevice},
	alone: []check{
		copyBetweenDevices, devicesOrderThemselves, graphCrossesDevices, oneGraphOnTwoDevices, foreignMemoryIsRefused,
		spoilageCrossesDevices,
	},
}

// another returns a rig for a second device, which is closed with r.
func (r *rig) another(s Settings) *rig {
	other := &rig{ctx: r.ctx, opener: r.opener, dev: r.open(s)}
	r.afterwards(other.cleanUp)
	return other
}

func (r *rig) twin() *rig { return r.another(Settings{Passes: kf.AllPasses}) }

func infoDescribesTheDevice(r *rig) {
	r.only("cpu", "cuda", "opencl")
	info := r.dev.Info()
	identified := info.Spec != "" && info.Name != "" && (info.UUID != "" || !info.GPU)
	expect(identified && info.Memory > 0 && info.Units > 0, "Info is incomplete: %+v", info)
}

func copyBetweenDevices(r *rig) {
	other := r.twin()
	for _, n := range []int{0, 5, 3 << 20} {
		for _, runner := range []*rig{r, other} {
			src, dst := from(r, ramp(n+3, 0)), zeros[int32](other, n+2)
			runner.dev.Do(kf.Copy(dst.Slice(1, n+1), src.Slice(3, n+3)))
			holds(other, dst, append(append([]int32{0}, ramp(n, 3)...), 0)...)
		}
	}
}

func devicesOrderThemselves(r *rig) {
	const n, trips = 1000, 20
	other := r.twin()
	here, there := zeros[int32](r, n), zeros[int32](other, n)
	for range trips {
		r.dev.Do(bump.Each(1, here))
		r.dev.Do(kf.Copy(there, here))
		other.dev.Do(bump.Each(10, there))
		r.dev.Do(kf.Copy(here, there))
	}
	holds(r, here, times[int32](n, 11*trips)...)

	host := make([]int32, n)
	release := r.hold(here)
	r.dev.Do(kf.Download(host, here))
	upload := other.dev.Do(kf.Upload(there, host), bump.Each(1, there))
	stillPending(upload)
	release()
	holds(other, there, times[int32](n, 11*trips+1)...)
}

func graphCrossesDevices(r *rig) {
	other := r.twin()
	r.everyWay(func(as way) {
		x, there, y := r.ints(1, 2), other.ints(0, 0), r.ints(0, 0)
		op := as(bump.Each(1, x), kf.Copy(there, x), kf.Copy(y, there), bump.Each(10, y))
		r.dev.Do(op)
		r.dev.Do(op)
		holds(other, there, 3, 4)
		holds(r, y, 13, 14)
	})
}

func oneGraphOnTwoDevices(r *rig) {
	other := r.twin()
	v := kf.NewBufferVar[int32]("v", nil)
	g, here, there := r.graph("travelling", bump.Each(1, v)), r.ints(0), other.ints(10)
	for range 2 {
		r.dev.Do(g.With(v.Is(here)))
		other.dev.Do(g.With(v.Is(there)))
	}
	holds(r, here, 2)
	holds(other, there, 12)
}

func foreignMemoryIsRefused(r *rig) {
	other := r.twin()
	r.everyWay(func(as way) {
		foreign := other.ints(1)
		mentions(r.refused(as(add.Each(1, foreign, r.ints(0)))), "add", "device")
		holds(other, foreign, 1)
		r.works()
	})
}

func spoilageCrossesDevices(r *rig) {
	other := r.twin()
	x, y := r.ints(0), other.ints(0)
	r.spoil(x)
	other.dev.Do(kf.Copy(y, x))
	other.isSpoiled(y)
}
