package drivertest

import (
	"fmt"
	"testing"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// Benchmark times launches and moves of data.
func Benchmark(b *testing.B, backend driver.Backend, index int) {
	const large = 64 << 20
	r := Open(b, backend, index)
	stir, x, y, host := r.LoadStir(r.CompileStir()), r.Alloc(large), r.Alloc(large), make([]byte, large)
	run := func(name string, bytes int64, command func() error) {
		b.Run(name, func(b *testing.B) {
			r := &Rig{TB: b, Queue: r.Queue}
			r.Must(command())
			r.Must(Finish(r.Queue))
			b.SetBytes(bytes)
			b.ReportAllocs()
			b.ResetTimer()
			for range b.N {
				r.Must(command())
			}
			r.Must(Finish(r.Queue))
		})
	}
	run("Set", large, func() error { return r.Queue.Set(x.Pointer, 1, large) })
	run("Copy", large, func() error { return r.Queue.Copy(y.Pointer, x.Pointer, large) })
	run("Read", large, func() error { return r.Device.Read(host, x.Pointer) })
	run("Write", large, func() error { return r.Device.Write(x.Pointer, host) })
	for _, c := range []struct{ n, blocks int }{
		{1, 1}, {64, 64}, {1 << 14, 1}, {1 << 14, 64}, {1 << 20, 1},
		{1 << 20, 256},
	} {
		l := stir.Launch(c.blocks, 1, x, Slice(y, 0, c.n))
		run(fmt.Sprintf("Launch/n=%d/blocks=%d", c.n, c.blocks), 0, func() error { return r.Queue.Launch(l) })
	}
	l := stir.Launch(1, 1, x, Slice(y, 0, 1))
	run("LaunchAndWait", 0, func() error {
		if err := r.Queue.Launch(l); err != nil {
			return err
		}
		return Finish(r.Queue)
	})
}
