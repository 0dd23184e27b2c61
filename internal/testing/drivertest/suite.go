package drivertest

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// RunData tests all that needs no compiler.
func RunData(t *testing.T, backend driver.Backend, index int) {
	for name, test := range map[string]func(*Rig){
		"Commands":    commands,
		"Uploads":     uploads,
		"OutOfMemory": outOfMemory,
		"HostMemory":  hostMemory,
		"Peer":        func(r *Rig) { peer(r, Open(r.TB, backend, index)) },
		"Listing":     func(r *Rig) { listing(r, backend, index) },
	} {
		t.Run(name, func(t *testing.T) { test(Open(t, backend, index)) })
	}
}

// RunKernels tests launches. Each test loads, on a device of its own, a binary that
// an earlier one compiled, as happens with the disk cache.
func RunKernels(t *testing.T, backend driver.Backend, index int) {
	b := Open(t, backend, index).CompileStir()
	for name, test := range map[string]func(*Rig, Stir){
		"Grids":      grids,
		"After":      after,
		"Starts":     starts,
		"Stamps":     stamps,
		"Queues":     queues,
		"Threads":    threads,
		"Reuse":      reuse,
		"BadModules": func(r *Rig, _ Stir) { badModules(r, b) },
		"Signals":    func(r *Rig, _ Stir) { CheckSignals(r.TB) },
	} {
		t.Run(name, func(t *testing.T) {
			r := Open(t, backend, index)
			test(r, r.LoadStir(b))
		})
	}
}

func listing(r *Rig, backend driver.Backend, index int) {
	infos, err := backend.Devices()
	r.Must(err)
	info := r.Device.Info()
	complete := info.Name != "" && info.Memory > 0 && info.Units > 0 && info.MaxThreads > 0
	if info.Spec != infos[index].Spec || !complete {
		r.Errorf("opened %+v, listed %+v", info, infos[index])
	}
	for _, index := range []int{-1, len(infos)} {
		if _, err := backend.Open(index, nil); !errors.Is(err, op.ErrNoDevice) {
			r.Errorf("device %d: got %v, want ErrNoDevice", index, err)
		}
	}
}

func at(m driver.Memory, off int) driver.Pointer {
	return driver.Pointer{Base: m.Base, Off: m.Off + int64(off)}
}

// commands moves ranges of every size and alignment, on the device and in Go.
func commands(r *Rig) {
	const half = 6 << 20
	source := rand.NewChaCha8([32]byte{})
	random, want := rand.New(source), make([]byte, 2*half)
	_, _ = source.Read(want)
	m := r.Alloc(2 * half)
	r.Must(r.Device.Write(m.Pointer, want))
	for _, n := range []int{1, 3, 4, 256, 4099, 1 << 16, 1 << 20, 5<<20 + 1} {
		for _, unit := range []int{1, 256} {
			place := func() int { return random.IntN((half-n)/unit) * unit }
			dst, src := place(), half+place()
			r.Must(r.Queue.Copy(at(m, dst), at(m, src), int64(n)))
			copy(want[dst:dst+n], want[src:])

			dst, value := place(), byte(unit)
			r.Must(r.Queue.Set(at(m, dst), value, int64(n)))
			copy(want[dst:], bytes.Repeat([]byte{value}, n))

			r.Must(Finish(r.Queue))
			dst = place()
			_, _ = source.Read(want[dst : dst+n/2+1])
			r.Must(r.Device.Write(at(m, dst), want[dst:dst+n/2+1]))

			got := make([]byte, 2*half-unit)
			r.Must(r.Device.Read(got, at(m, unit)))
			if !bytes.Equal(got, want[unit:]) {
				Equal(r, got, want[unit:])
			}
		}
	}
}

// uploads changes the source as soon as each Upload has returned.
func uploads(r *Rig) {
	const n = 300
	m, src, want := r.Alloc(3*n), make([]byte, 3), []byte{}
	for i := range n {
		src[0], src[1], src[2] = byte(i), byte(i>>8), 7
		r.Must(r.Queue.Upload(at(m, 3*i), src))
		want = append(want, src...)
	}
	got := make([]byte, 3*n-1)
	r.Must(r.Queue.Download(got, at(m, 1)))
	Equal(r, got, want[1:])
}

func outOfMemory(r *Rig) {
	for _, bytes := range []int64{r.Device.Info().Memory + 1, math.MaxInt64} {
		if _, err := r.Device.Alloc(bytes); !errors.Is(err, op.ErrOutOfMemory) {
			r.Fatalf("%d bytes: got %v, want ErrOutOfMemory", bytes, err)
		}
	}
	Equal(r, r.Get(r.Put([]uint32{1, 2})), []uint32{1, 2})
}

func hostMemory(r *Rig) {
	const n = 70001
	m := r.Alloc(n)
	r.Must(r.Queue.Set(m.Pointer, 9, n))
	r.Must(Finish(r.Queue))
	for range 2 {
		data, free, err := r.Device.AllocHost(n)
		r.Must(err)
		Equal(r, data, make([]byte, n))
		r.Must(r.Device.Read(data, m.Pointer))
		Equal(r, data, bytes.Repeat([]byte{9}, n))
		free()
	}
}

func peer(r, other *Rig) {
	dst, src := r.Put([]uint32{1, 2, 3, 4}), other.Put([]uint32{5, 6, 7, 8})
	done, err := r.Device.CopyFrom(at(dst, 4), other.Device, at(src, 8), 8)
	r.Must(err)
	want := []uint32{1, 2, 3, 4}
	if done {
		want = []uint32{1, 7, 8, 4}
	}
	Equal(r, r.Get(dst), want)
}

func grids(r *Rig, stir Stir) {
	const n = 20011
	xs, want := Words(1, n), Words(2, n)
	x, y := r.Put(xs), r.Put(want)
	for i, blocks := range []int{1, 2, 3, 17, 256, 5000, n + 5} {
		r.Must(r.Queue.Launch(stir.Launch(blocks, i, Slice(x, i, n-9+i), Slice(y, 9-i, n-i))))
		StirInGo(i, xs[i:n-9+i], want[9-i:])
	}
	Equal(r, r.Get(y), want)
}

const slow = 2_000_000

func after(r *Rig, stir Stir) {
	xs, ys, want := Words(1, 1), Words(2, 1), Words(3, 1)
	x, y, z, other := r.Put(xs), r.Put(ys), r.Put(want), r.NewQueue()
	r.Must(other.Launch(stir.Launch(1, slow, x, y)))
	r.Must(r.Queue.After(other))
	r.Must(r.Queue.Launch(stir.Launch(1, 1, y, z)))
	StirInGo(slow, xs, ys)
	StirInGo(1, ys, want)
	Equal(r, r.Get(z), want)
}

// starts only ever polls, so it fails if work needs a waiter to start.
func starts(r *Rig, stir Stir) {
	xs, want := Words(1, 1), Words(2, 1)
	x, y := r.Put(xs), r.Put(want)
	r.Must(r.Queue.Launch(stir.Launch(1, slow, x, y)))
	fence, err := r.Queue.Mark()
	r.Must(err)
	for deadline, spin := time.Now().Add(time.Minute), false; !fence.Poll(spin); spin = !spin {
		if time.Now().After(deadline) {
			r.Fatal("the fence never passed")
		}
		time.Sleep(time.Millisecond)
	}
	StirInGo(slow, xs, want)
	beside := *r
	beside.Queue = r.NewQueue()
	Equal(r, beside.Get(y), want)
	r.Must(fence.Wait())
}

func stamps(r *Rig, stir Stir) {
	x, y := r.Put(Words(1, 1)), r.Put(Words(2, 1))
	before := time.Now()
	first, err := r.Queue.Stamp()
	r.Must(err)
	r.Must(r.Queue.Launch(stir.Launch(1, slow, x, y)))
	second, err := r.Queue.Stamp()
	r.Must(err)
	r.Must(Finish(r.Queue))
	start, err := first.Time()
	r.Must(err)
	end, err := second.Time()
	r.Must(err)
	if !end.After(start) || start.Sub(before).Abs() > time.Minute || end.Sub(start) > time.Since(before) {
		r.Errorf("work between %v and now was stamped from %v to %v", before, start, end)
	}
}

// queues launches one function from several queues, while each is marked.
func queues(r *Rig, stir Stir) {
	const n, launches = 4096, 200
	xs := Words(1, n)
	x := r.Put(xs)
	var group errgroup.Group
	var results []driver.Memory
	for rounds := range 4 {
		q, y := r.NewQueue(), r.Put(make([]uint32, n))
		results = append(results, y)
		group.Go(func() error { return Finish(q) })
		group.Go(func() error {
			for i := range launches {
				if err := q.Launch(stir.Launch(1+i%37, rounds, x, y)); err != nil {
					return err
				}
			}
			return Finish(q)
		})
	}
	r.Must(group.Wait())
	for rounds, y := range results {
		want := make([]uint32, n)
		for range launches {
			StirInGo(rounds, xs, want)
		}
		Equal(r, r.Get(y), want)
	}
}

// threads makes each launch from a thread that then ends.
func threads(r *Rig, stir Stir) {
	xs, want := Words(1, 100), Words(2, 100)
	x, y := r.Put(xs), r.Put(want)
	for range 8 {
		result := make(chan error)
		go func() {
			runtime.LockOSThread()
			result <- r.Queue.Launch(stir.Launch(4, 1, x, y))
		}()
		r.Must(<-result)
		StirInGo(1, xs, want)
	}
	Equal(r, r.Get(y), want)
}

// reuse frees memory between launches, so that handles and addresses come back.
func reuse(r *Rig, stir Stir) {
	xs := Words(1, 64)
	x := r.Put(xs)
	for range 8 {
		base, err := r.Device.Alloc(x.Len)
		r.Must(err)
		y := driver.Memory{Pointer: driver.Pointer{Base: base}, Len: x.Len}
		r.Must(r.Queue.Set(y.Pointer, 0, y.Len))
		r.Must(r.Queue.Launch(stir.Launch(1, 0, x, y)))
		Equal(r, r.Get(y), xs)
		r.Device.Free(base, y.Len)
	}
}

func badModules(r *Rig, b *toolchain.Binary) {
	if _, err := r.Device.Load(&toolchain.Binary{Code: slices.Repeat([]byte("no code "), 64)}); err == nil {
		r.Error("loaded garbage")
	}
	if _, err := r.Load(b).Function(&op.Signature{Name: "absent", Symbol: "absent", Generated: true}); err == nil {
		r.Error("found a kernel that is not there")
	}
	_, err := r.Compile(&op.Program{
		Language: r.Device.Traits().Language, Name: "bad.h", Source: "\nnonsense here;\n", Generated: true,
	})
	if failure := new(op.CompileError); !errors.As(err, &failure) || len(failure.Diagnostics) == 0 ||
		failure.Diagnostics[0].File != "bad.h" || failure.Diagnostics[0].Line != 2 {
		r.Errorf("got %v, want a CompileError at bad.h:2", err)
	}
}
