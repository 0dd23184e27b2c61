// Halo lets heat spread along a rod whose halves are on two devices, and checks the
// result against plain Go. Each half keeps a copy of the other's nearest cells, its
// halo. A halo of k cells lasts for k steps, so the devices meet once in k steps.
//
//	go run ./examples/halo [-cells 1000000] [-rounds 20] [-halo 64] [URL-FILE [URL-FILE]]
//
// A URL file, which "kernflow serve" writes, puts one half on that server.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

var spread = kf.For("spread", "const float* u, float& v", `
	v = i == 0 || i == n-1 ? u[i] : 0.25f*(u[i-1] + u[i+1]) + 0.5f*u[i];`)

type options struct {
	device              string
	cells, rounds, halo int
	urlFiles            []string
}

func main() {
	var o options
	flag.StringVar(&o.device, "device", "", `"cuda", "opencl" or "cpu" (default: the best one of each machine)`)
	flag.IntVar(&o.cells, "cells", 1_000_000, "cells in each half")
	flag.IntVar(&o.rounds, "rounds", 20, "exchanges of halos")
	flag.IntVar(&o.halo, "halo", 64, "cells in a halo, and steps in a round: an even number")
	flag.Parse()
	o.urlFiles = flag.Args()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

// A half is its own cells with a halo on one side, and a round of steps over them.
type half struct {
	dev   *kf.Device
	u     *kf.Buffer[float32]
	round *kf.Graph
}

func run(ctx context.Context, report io.Writer, o options) (err error) {
	n, k := o.cells, o.halo
	if k < 2 || k%2 != 0 || n < k || n > 1<<28 || o.rounds < 0 || len(o.urlFiles) > 2 {
		return errors.New("want an even halo, from that many to 2^28 cells, and at most two URL files")
	}
	rod := make([]float32, 2*n)
	for i := range rod {
		rod[i] = float32(i * i % 101)
	}
	var halves [2]half
	for side, cells := range [][]float32{rod[:n+k], rod[n-k:]} {
		h := &halves[side]
		if h.dev, err = open(ctx, o, side); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, h.dev.Close()) }()
		if h.u, err = kf.FromSlice(h.dev, cells); err != nil {
			return err
		}
		v := kf.Temp[float32](n + k)
		h.round = kf.NewGraph("round", kf.Repeat(k/2, spread.Each(h.u, v), spread.Each(v, h.u)))
	}

	// Nothing here waits. The order across the two devices follows from the data.
	left, right := halves[0], halves[1]
	for range o.rounds {
		left.dev.Do(left.round)
		right.dev.Do(right.round)
		left.dev.Do(kf.Copy(left.u.Slice(n, n+k), right.u.Slice(k, 2*k)))
		right.dev.Do(kf.Copy(right.u.Slice(0, k), left.u.Slice(n-k, n)))
	}
	got := make([]float32, 2*n)
	err = kf.All(
		left.dev.Do(kf.Download(got[:n], left.u.Slice(0, n))),
		right.dev.Do(kf.Download(got[n:], right.u.Slice(k, n+k))),
	).Wait(ctx)
	if err != nil {
		return err
	}

	if !slices.Equal(got, inGo(rod, o.rounds*k)) {
		return errors.New("the devices' result differs from Go's")
	}
	a, b := left.dev.Info(), right.dev.Info()
	fmt.Fprintf(report, "%d steps on %s of %s and %s of %s have the same bits as Go's\n", o.rounds*k, a.Spec, a.Host, b.Spec, b.Host)
	return nil
}

func open(ctx context.Context, o options, side int) (*kf.Device, error) {
	if side >= len(o.urlFiles) {
		return kf.Open(ctx, o.device)
	}
	url, err := remote.ReadSecret(o.urlFiles[side])
	if err != nil {
		return nil, err
	}
	return remote.Open(ctx, url, o.device)
}

func inGo(rod []float32, steps int) []float32 {
	u, v := slices.Clone(rod), slices.Clone(rod)
	for range steps {
		for i := 1; i < len(u)-1; i++ {
			v[i] = 0.25*(u[i-1]+u[i+1]) + 0.5*u[i]
		}
		u, v = v, u
	}
	return u
}
