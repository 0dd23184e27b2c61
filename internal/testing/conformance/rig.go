package conformance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	kf "github.com/kernflow/kernflow"
)

// A rig is a check's device, and everything that must be closed after it.
type rig struct {
	ctx    context.Context
	opener Opener
	dev    *kf.Device

	// spoiled says that the check failed an op on purpose, so Close may report it.
	spoiled atomic.Bool

	mu       sync.Mutex
	releases []func()
	cleanups []func()
	failures []string
}

func (r *rig) afterwards(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, fn)
}

// cleanUp is deferred. It reports the check's own failure before those of its parts.
func (r *rig) cleanUp() {
	p := recover()
	for _, release := range r.releases {
		release()
	}
	for _, fn := range slices.Backward(r.cleanups) {
		r.part("cleaning up", fn)
	}
	if v, isVerdict := p.(*verdict); isVerdict && !v.skipped {
		r.failures = slices.Insert(r.failures, 0, v.message)
	} else if p != nil {
		panic(p)
	}
	if r.failures != nil {
		const most = 12
		panic(&verdict{message: strings.Join(r.failures[:min(len(r.failures), most)], "\n")})
	}
}

func (r *rig) open(s Settings) *kf.Device {
	dev := must(r.opener(r.ctx, s))
	r.afterwards(func() {
		err := dev.Close()
		if !r.spoiled.Load() {
			ok(err)
		}
	})
	return dev
}

func (r *rig) backend() string { return r.dev.Info().Backend }

// only skips the check on any other back end.
func (r *rig) only(backends ...string) {
	if !slices.Contains(backends, r.backend()) {
		skip("only for " + strings.Join(backends, " and "))
	}
}

func (r *rig) stream() *kf.Stream {
	s := must(r.dev.NewStream())
	r.afterwards(func() { _ = s.Close() })
	return s
}

func (r *rig) graph(name string, ops ...kf.Op) *kf.Graph {
	g := kf.NewGraph(name, ops...)
	r.afterwards(func() { _ = g.Close() })
	return g
}

func (r *rig) wait(futures ...*kf.Future) { ok(kf.All(futures...).Wait(r.ctx)) }

// do runs ops and waits for them.
func (r *rig) do(ops ...kf.Op) { ok(r.dev.Do(ops...).Wait(r.ctx)) }

// refused runs ops that must fail, and returns their error.
func (r *rig) refused(ops ...kf.Op) error { return r.failed(r.dev.Do(ops...)) }

func (r *rig) failed(f *kf.Future) error {
	r.spoiled.Store(true)
	err := f.Wait(r.ctx)
	ok(r.ctx.Err())
	expect(err != nil, "the work succeeded, want an error")
	return err
}

// A way turns a list of ops into one op that means the same.
type way func(ops ...kf.Op) kf.Op

// everyWay calls fn for a direct run, a serial one and a graph.
func (r *rig) everyWay(fn func(as way)) {
	r.part("direct", func() { fn(func(ops ...kf.Op) kf.Op { return kf.Group("direct", ops...) }) })
	r.part("serial", func() { fn(func(ops ...kf.Op) kf.Op { return r.graph("serial", ops...).Serial() }) })
	r.part("graph", func() { fn(func(ops ...kf.Op) kf.Op { return r.graph("graph", ops...) }) })
}

// hold starts, on a stream of its own, a Host step that uses the given memory
// and does not end until release is called.
func (r *rig) hold(uses ...any) (release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	r.stream().Do(kf.Host("hold", func(context.Context) error {
		close(entered)
		select {
		case <-released:
			return nil
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}, uses...))
	r.mu.Lock()
	r.releases = append(r.releases, release)
	r.mu.Unlock()
	r.receive(entered)
	return release
}

func (r *rig) receive(c <-chan struct{}) {
	select {
	case <-c:
	case <-r.ctx.Done():
		failf("%v", r.ctx.Err())
	}
}

// headStart is the time that wrongly ordered work gets to show itself. A slow
// machine can hide a fault this way, but cannot fail a correct device.
const headStart = 30 * time.Millisecond

func stillPending(futures ...*kf.Future) {
	time.Sleep(headStart)
	for i, f := range futures {
		expect(!f.Ready(), "future %d has ended, although what it must wait for has not", i)
	}
}

func (r *rig) eventually(what string, condition func() bool) {
	for !condition() {
		expect(r.ctx.Err() == nil, "gave up waiting until %s", what)
		time.Sleep(time.Millisecond)
	}
}

func keep[T any](r *rig, b *kf.Buffer[T]) *kf.Buffer[T] {
	r.afterwards(func() { _ = b.Close() })
	return b
}

func zeros[T any](r *rig, n int) *kf.Buffer[T] { return keep(r, must(kf.Alloc[T](r.dev, n))) }

func from[T any](r *rig, data []T) *kf.Buffer[T] { return keep(r, must(kf.FromSlice(r.dev, data))) }

func (r *rig) ints(data ...int32) *kf.Buffer[int32] { return from(r, data) }

func read[T any](r *rig, b *kf.Buffer[T]) []T { return must(b.Read(r.ctx)) }

func holds[T comparable](r *rig, b *kf.Buffer[T], want ...T) { equal(read(r, b), want) }

func series[T any](n int, at func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

// ramp returns n numbers that count up from first.
func ramp(n int, first int32) []int32 {
	return series(n, func(i int) int32 { return first + int32(i) })
}

func times[T any](n int, value T) []T { return slices.Repeat([]T{value}, n) }
