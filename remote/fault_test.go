package remote_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

// pending returns futures of every kind, which wait for a kernel that never ends.
func pending(dev *kf.Device) []*kf.Future {
	const n = 1 << 20
	flag, x := must(kf.FromSlice(dev, []int32{0})), must(kf.FromSlice(dev, ramp(n, 0)))
	ok(dev.Build(forever).Wait(context.Background()))
	return []*kf.Future{
		dev.Do(forever.Over(kf.D1(1), flag)),
		dev.Do(kf.NewGraph("graph", bump.Each(flag, x))),
		must(dev.NewStream()).Do(bump.Each(1, x)),
		dev.Do(kf.Download(make([]int32, n), x)),
	}
}

func isLost(t *testing.T, dev *kf.Device, futures []*kf.Future, mentions ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	for _, f := range futures {
		fails(t, f.Wait(ctx), kf.ErrDeviceLost, mentions...)
	}
	fails(t, errorOf(kf.Alloc[int32](dev, 1)), kf.ErrDeviceLost)
	_ = dev.Close()
}

func TestServerDies(t *testing.T) {
	t.Parallel()
	server := start(t, "server")
	dev := open(t, server.said)
	futures := pending(dev)
	ok(server.Process.Kill())
	isLost(t, dev, futures)
}

// slowTests sit out real timeouts, or are heavy.
var slowTests = map[string]func(*testing.T){
	"Silence":                     testSilence,
	"ManyClientsWhileOneIsKilled": testManyClientsWhileOneIsKilled,
}

// TestSlow starts them all at once, and before the parallel tests. With t.Parallel each
// would hold one of very few turns while it only waits.
func TestSlow(t *testing.T) {
	if testing.Short() {
		t.Skip("these take ten seconds")
	}
	var tests sync.WaitGroup
	for name, test := range slowTests {
		tests.Go(func() { t.Run(name, test) })
	}
	tests.Wait()
}

// The cases share their wait.
func testSilence(t *testing.T) {
	config := remote.ServerConfig{Limits: remote.Limits{Silence: 4 * time.Second}}
	s, other := serve(t, config), serve(t, config)
	whole, bulk := newProxy(t, s.URL()), newProxy(t, other.URL())
	cutOff, halfCutOff, idle := open(t, whole.url), open(t, bulk.url), open(t, other.URL())
	x := must(kf.FromSlice(halfCutOff, ramp(1<<20, 0)))
	works(t, idle)
	futures := pending(cutOff)
	eventually(t, "the memory is counted", func() bool { return s.metric("memory_bytes") > 0 })

	silence(t, &whole.deaf, &whole.mute, &whole.bulk, &bulk.bulk)
	upload := halfCutOff.Do(kf.Upload(x, ramp(1<<20, 0)))
	opened := make(chan error)
	go func() { opened <- errorOf(remote.Open(t.Context(), whole.url, "cpu")) }()
	isLost(t, cutOff, futures)
	isLost(t, halfCutOff, []*kf.Future{upload}, "silent")
	fails(t, <-opened, nil, "silent")
	eventually(t, "the silent client's memory is freed", func() bool { return s.Clients() == 0 && s.metric("memory_bytes") == 0 })
	works(t, idle)
}

func TestWorkerCrashHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	s := serve(t, remote.ServerConfig{})
	bystander, dev := open(t, s.URL()), open(t, s.URL())
	x := must(kf.FromSlice(bystander, ramp(4, 0)))

	crash := kf.For("crash", "int* u", "u[1LL << 44] = 1;")
	fails(t, dev.Do(crash.Over(kf.D1(1), must(kf.Alloc[int32](dev, 1)))).Wait(t.Context()), nil, "crash")
	works(t, dev)

	futures := pending(dev)
	ok(s.lastWorker().Kill())
	isLost(t, dev, futures)
	holds(t, x, ramp(4, 0))
	works(t, open(t, s.URL()))
	eventually(t, "the crash is counted", func() bool { return s.metric("session_failures_total") == 1 && s.Clients() == 2 })
}

var reverse = kf.For("reverse", "const int* u, int& v", "v = u[n-1-i];")

// scratch returns ops that need two temporaries of so many bytes at a time.
func scratch(bytes, times int) (ops []kf.Op) {
	for range times {
		a, b := kf.Temp[int32](bytes/4), kf.Temp[int32](bytes/4)
		ops = append(ops, reverse.Each(a, b), reverse.Each(b, a))
	}
	return ops
}

func TestGraphsShareTheMemoryLimit(t *testing.T) {
	t.Parallel()
	const limit = 17<<20 + 1
	dev := open(t, serve(t, remote.ServerConfig{Limits: remote.Limits{Memory: limit}}).URL())
	first, second := kf.NewGraph("first", scratch(5<<20, 1)...), kf.NewGraph("second", scratch(5<<20, 1)...)
	stream := must(dev.NewStream())
	ok(dev.Do(first).Wait(t.Context()))
	fails(t, stream.Do(second).Wait(t.Context()), kf.ErrOutOfMemory, "client's limit")
	ok(first.Close())
	ok(dev.Sync(t.Context()))
	ok(stream.Do(second).Wait(t.Context()))
	ok(second.Close())
	// Neither pooled blocks nor rounding keep the client from all of its memory.
	must(kf.Alloc[byte](dev, limit))
}

func TestLimits(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	s := serve(t, remote.ServerConfig{Limits: remote.Limits{Clients: 2, Memory: limit, Streams: 2}})
	dev, other := open(t, s.URL()), open(t, s.URL())
	if got := dev.Info().Memory; got != limit {
		t.Errorf("the device has %d bytes, want %d", got, limit)
	}
	all := must(kf.Alloc[byte](dev, limit))
	fails(t, errorOf(kf.Alloc[byte](dev, 1)), kf.ErrOutOfMemory, "client's limit")
	works(t, other)
	ok(all.Close())
	ok(must(kf.Alloc[byte](dev, limit)).Close())
	ok(dev.Sync(t.Context()))

	fails(t, dev.Do(kf.NewGraph("large", scratch(limit, 1)...)).Wait(t.Context()), kf.ErrOutOfMemory, "client's limit")
	fails(t, dev.Do(kf.NewGraph("overflowing", scratch(1<<62-4, 2)...)).Wait(t.Context()), kf.ErrOutOfMemory, "exbibytes")
	ok(dev.Do(kf.NewGraph("shared", scratch(limit/4, 8)...)).Wait(t.Context()))

	stream := must(dev.NewStream())
	fails(t, errorOf(dev.NewStream()), nil, "2 streams")
	ok(stream.Close())
	must(dev.NewStream())

	fails(t, errorOf(remote.Open(t.Context(), s.URL(), "cpu")), remote.ErrBusy, "limit of 2")
	must(remote.Devices(t.Context(), s.URL()))
	ok(other.Close())
	works(t, open(t, s.URL()))
}

func testManyClientsWhileOneIsKilled(t *testing.T) {
	const clients, kills = 31, 12
	server := start(t, "server")
	var stop atomic.Bool
	var working sync.WaitGroup
	defer working.Wait()
	defer stop.Store(true)
	for id := range int32(clients) {
		dev := open(t, server.said)
		works(t, dev)
		x := must(kf.FromSlice(dev, ramp(20_000, id)))
		working.Go(func() {
			for round := int32(1); !stop.Load() && !t.Failed(); round++ {
				dev.Do(bump.Each(id, x))
				holds(t, x, ramp(x.Len(), id+round*id))
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	killSome := func(n int) (h holdings) {
		for range n {
			victim := start(t, "client", remote.URLVariable+"="+server.said)
			ok(victim.Process.Kill())
		}
		eventually(t, "the victims' workers have ended", func() bool { return server.holdings().Clients == clients })
		return server.holdings()
	}
	before := killSome(2)
	after := killSome(kills)
	t.Logf("the server held %+v, and after %d more kills %+v", before, kills, after)
	eventually(t, fmt.Sprintf("the server is back at %+v", before), func() bool {
		h := server.holdings()
		return h.Goroutines <= before.Goroutines && h.Files <= before.Files && h.Heap <= before.Heap+128<<10
	})
}
