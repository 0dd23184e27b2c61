package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

var add = kf.For("add", "int a, const int& x, int& y", "y += a*x;")

// A counter is work on one device whose result tells how much of it has run.
type counter struct {
	dev  *kf.Device
	x, y *kf.Buffer[int32]
	want int32
}

func counters(devices [2]*kf.Device) (both [2]*counter, err error) {
	for i, dev := range devices {
		c := &counter{dev: dev}
		if c.x, err = kf.FromSlice(dev, []int32{1, 1}); err != nil {
			return both, err
		}
		if c.y, err = kf.Alloc[int32](dev, 2); err != nil {
			return both, err
		}
		both[i] = c
	}
	return both, nil
}

func (b *bench) check(c *counter) error {
	got, err := c.y.Read(b.ctx)
	if err == nil && got[0] != c.want {
		err = fmt.Errorf("a counter is at %d, want %d", got[0], c.want)
	}
	return err
}

// chain returns a contender that runs dependent ops, and reads their result.
func (b *bench) chain(c *counter, ops int32) func() error {
	return func() error {
		for i := range ops {
			c.dev.Do(add.Each(i, c.x, c.y))
			c.want += i
		}
		return b.check(c)
	}
}

func (b *bench) pipelined() error {
	const ops = 10_000
	both, err := counters([2]*kf.Device{b.far, b.near})
	if err != nil {
		return err
	}
	us, err := b.medians(1, b.chain(both[0], ops), b.chain(both[1], ops))
	if err != nil {
		return err
	}
	far, near := us[0]/ops, us[1]/ops
	fmt.Fprintf(b.out, "pipelined op\t%.2f µs\tlocal %.2f\t%+.2f µs\t≤ 5: %s\n", far, near, far-near, verdict(far-near <= 5))
	return nil
}

func (b *bench) graphs() error {
	for _, steps := range []int{1, 100, 10_000} {
		if err := b.graph(steps); err != nil {
			return err
		}
	}
	return nil
}

// graph gives the first step a new value at every launch.
func (b *bench) graph(steps int) error {
	both, err := counters([2]*kf.Device{b.far, b.near})
	if err != nil {
		return err
	}
	// Most programs wait with a context that can end, which costs more.
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	launch := func(c *counter) func() error {
		a, value := kf.NewVar("a", int32(0)), int32(0)
		ops := []kf.Op{add.Each(a, c.x, c.y)}
		for range steps - 1 {
			ops = append(ops, add.Each(1, c.x, c.y))
		}
		g := kf.NewGraph("chain", ops...)
		return func() error {
			value++
			a.Set(value)
			c.want += value + int32(steps-1)
			return c.dev.Do(g).Wait(ctx)
		}
	}
	us, err := b.medians(300, launch(both[0]), launch(both[1]), b.bare.call, b.bare.pingPong)
	if err != nil {
		return err
	}
	over := us[0] - us[1]
	fmt.Fprintf(b.out, "graph of %d, launch and wait\t%.1f µs\tlocal %.1f, gRPC call %.1f, on a stream %.1f\t%.2f× a call, %.2f× on a stream\t≤ 1.3× a call: %s, on a stream: %s\n",
		steps, us[0], us[1], us[2], us[3], over/us[2], over/us[3], verdict(over <= 1.3*us[2]), verdict(over <= 1.3*us[3]))
	return cmp.Or(b.check(both[0]), b.check(both[1]))
}

func (b *bench) bulk() error {
	data, back := make([]byte, b.mb<<20), make([]byte, b.mb<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	x, err := kf.Alloc[byte](b.far, len(data))
	if err != nil {
		return err
	}
	us, err := b.medians(1,
		func() error { return x.Write(b.ctx, data) },
		func() error { return b.far.Do(kf.Download(back, x)).Wait(b.ctx) },
		func() error { return b.bare.send(data) })
	if err != nil {
		return err
	}
	for i, name := range []string{"write", "read"} {
		rate, bare := float64(len(data))/us[i]/1e3, float64(len(data))/us[2]/1e3
		fmt.Fprintf(b.out, "%s %d MiB\t%.2f GB/s\tone TLS stream %.2f\t%.2f×\t≥ 1× on 16 cores: %s\n", name, b.mb, rate, bare, rate/bare, verdict(rate >= bare))
	}
	if !bytes.Equal(data, back) {
		err = errors.New("the data that came back differs")
	}
	return cmp.Or(err, x.Close())
}

func (b *bench) opening() error {
	us, err := b.medians(1, func() error {
		dev, err := remote.Open(b.ctx, b.url, b.device)
		if err != nil {
			return err
		}
		return dev.Close()
	})
	if err == nil {
		fmt.Fprintf(b.out, "open and close\t%.1f ms\t\t\t\n", us[0]/1e3)
	}
	return err
}
