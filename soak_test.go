package kernflow_test

import (
	"flag"
	"runtime"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/testing/faulty"
)

var soak = flag.Int("soak", 1, "how many times to make 100,000 launches and 1,000 graphs")

func liveHeap() int64 {
	var stats runtime.MemStats
	for range 3 {
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestSoakKeepsMemoryFlat(t *testing.T) {
	onEachBackend(t, func(t *testing.T, b driver.Backend) {
		counted := &faulty.Backend{Backend: b}
		dev, err := kf.Open(t.Context(), "", through(counted))
		check(t, err)
		defer dev.Close()
		x, err := kf.Alloc[int32](dev, 256)
		check(t, err)
		defer x.Close()
		total, err := kf.Alloc[int32](dev, 1)
		check(t, err)
		a, sum := kf.NewVar("a", 1), 0
		round := func(launches, graphs int) {
			for i := range launches {
				dev.Do(addTo.Each(a, x.Slice(i%128, 128+i%128)))
			}
			for i := range graphs {
				// The pool keeps what the longest backlog needed.
				if i%50 == 0 {
					check(t, dev.Sync(t.Context()))
				}
				scratch := kf.Temp[int32](256)
				g := kf.NewGraph("once", kf.Copy(scratch, x), addTo.Each(a, scratch), totalOf.Each(scratch, total))
				dev.Do(g, g)
				check(t, g.Close())
			}
			check(t, dev.Sync(t.Context()))
			sum += 128 * launches
		}
		round(20_000, 200)
		heap, inUse, held := liveHeap(), dev.Stats().BytesInUse, counted.Held.Load()
		for range *soak {
			round(100_000, 1000)
		}
		// Lists keep the capacity that the longest backlog gave them.
		if grown := liveHeap() - heap; grown > 12<<20 {
			t.Errorf("the heap has grown by %d bytes", grown)
		}
		if now := dev.Stats().BytesInUse; now != inUse || counted.Held.Load() > held+64 {
			t.Errorf("the device has %d bytes and %d things in use, and had %d and %d", now, counted.Held.Load(), inUse, held)
		}
		got, err := total.Read(t.Context())
		if check(t, err); got[0] != int32(sum+256) {
			t.Errorf("the total is %d, want %d", got[0], int32(sum+256))
		}
	})
}

func TestMoreThanFourBillionElements(t *testing.T) {
	const n = 1<<32 + 1000
	dev, err := kf.Open(t.Context(), "")
	check(t, err)
	defer dev.Close()
	if info := dev.Info(); !info.GPU || info.Memory < 4*n {
		t.Skipf("%s is no GPU with room for it", info.Spec)
	}
	x, err := kf.Alloc[uint8](dev, n)
	check(t, err)
	sums, err := kf.Alloc[int64](dev, 2)
	check(t, err)
	mark := kf.For("mark", "uint8_t& x", "x += i % 251;")
	weigh := kf.For("weigh", "const uint8_t& x, sum int64_t& all, max int64_t& last", "all += x; last = max(last, i);")
	ops := []kf.Op{kf.Fill(x, 1), mark.Each(x), weigh.Each(x, sums.Slice(0, 1), sums.Slice(1, 2))}
	for _, op := range []kf.Op{kf.Group("direct", ops...), kf.NewGraph("graph", ops...)} {
		dev.Do(kf.Fill(sums, 0), op)
		got, err := sums.Read(t.Context())
		check(t, err)
		end, err := x.Slice(n-1, n).Read(t.Context())
		check(t, err)
		const all = n + n/251*(250*251/2) + (n%251)*(n%251-1)/2
		if got[0] != all || got[1] != n-1 || end[0] != 1+(n-1)%251 {
			t.Errorf("got %v and %v, want [%d %d] and [%d]", got, end, int64(all), int64(n-1), 1+(n-1)%251)
		}
	}
}
