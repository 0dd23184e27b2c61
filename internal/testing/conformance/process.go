package conformance

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	kf "github.com/kernflow/kernflow"
)

var process = topic{
	name:   "process",
	shared: []check{anyThreadWillDo, goKeepsItsSignals},
	alone:  []check{manyGoroutines, closeRacesWithWork},
}

// A goroutine that ends while locked takes its thread with it, so each step runs
// on a thread that the next one cannot have.
func anyThreadWillDo(r *rig) {
	var x *kf.Buffer[int32]
	var f *kf.Future
	for _, step := range []func(){
		func() { x = r.ints(1) },
		func() { f = r.stream().Do(bump.Each(1, x)) },
		func() { r.wait(f) },
		func() { holds(r, x, 2) },
		func() { ok(x.Close()) },
	} {
		r.together(1, func(int) {
			runtime.LockOSThread()
			step()
		})
	}
}

// Drivers and compilers install signal handlers of their own.
func goKeepsItsSignals(r *rig) {
	r.works()
	var absent *particle
	expect(panics(func() { absent.ID++ }), "a nil pointer did not panic")
	if runtime.GOOS == "windows" {
		return
	}
	ctx, stop := signal.NotifyContext(r.ctx, syscall.SIGTERM)
	defer stop()
	ok(must(os.FindProcess(os.Getpid())).Signal(syscall.SIGTERM))
	<-ctx.Done()
	ok(r.ctx.Err())
}

func manyGoroutines(r *rig) {
	const goroutines, rounds, n = 64, 40, 16
	counter, counted := zeros[int32](r, n), atomic.Int32{}
	a, v := kf.NewVar("a", int32(0)), kf.NewBufferVar[int32]("v", nil)
	g := r.graph("shared", bump.Each(a, v), bump.Each(1, counter))
	streams := series(4, func(int) *kf.Stream { return r.stream() })
	r.together(goroutines, func(id int) {
		random := rand.New(rand.NewPCG(4, uint64(id)))
		own, want := zeros[int32](r, n), int32(0)
		for round := range int32(rounds) {
			stream := streams[random.IntN(len(streams))]
			switch random.IntN(6) {
			case 0:
				stream.Do(bump.Each(round, own))
				want += round
			case 1:
				stream.Do(g.With(a.Is(round), v.Is(own)))
				want += round
				counted.Add(1)
			case 2:
				a.Set(round)
				stream.Do(bump.Each(a, kf.Temp[int32](n)))
			case 3:
				successor := zeros[int32](r, n)
				stream.Do(kf.Copy(successor, own))
				ok(own.Close())
				own = successor
			case 4:
				holds(r, own, times(n, want)...)
			default:
				least, got := counted.Load(), read(r, counter)
				expect(got[0] >= least, "Read saw %d of the %d launches before it", got[0], least)
				equal(got, times(n, got[0]))
			}
		}
		holds(r, own, times(n, want)...)
	})
	holds(r, counter, times(n, counted.Load())...)
}

// Whichever comes first, a call either works or gets ErrClosed.
func closeRacesWithWork(r *rig) {
	r.spoiled.Store(true)
	r.works()
	race := func(x *kf.Buffer[int32], closer func() error) {
		g := r.graph("racing", bump.Each(1, x))
		r.together(8, func(id int) {
			for round := range 30 {
				if id == 0 && round == 10 {
					_ = closer()
				}
				f := r.dev.Do([]kf.Op{g, bump.Each(1, x)}[id%2])
				for _, err := range []error{errorOf(x.Read(r.ctx)), f.Wait(r.ctx)} {
					expect(err == nil || errors.Is(err, kf.ErrClosed), "the error is %v, want none or ErrClosed", err)
				}
			}
		})
	}
	for range 5 {
		x := zeros[int32](r, 100)
		race(x, x.Close)
	}
	race(zeros[int32](r, 100), r.dev.Close)
}
