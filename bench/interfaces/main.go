// Command interfaces times each operation through each way of running it, at three
// sizes, so that a slow corner or a cost that outgrows its work stands out.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

func main() {
	if remote.IsWorker() {
		os.Exit(remote.RunWorker())
	}
	spec := flag.String("device", "", "the device to time (default: the best one)")
	flag.Parse()
	if err := run(context.Background(), *spec, []int{1 << 10, 1 << 20, 10 << 20}, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, spec string, sizes []int, out io.Writer) (err error) {
	local, err := kf.Open(ctx, spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.Close()) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, err := remote.NewServer(listener, remote.ServerConfig{})
	if err != nil {
		return err
	}
	go func() { _ = server.Serve() }()
	defer server.Close()
	far, err := remote.Open(ctx, server.URL(), local.Info().Spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, far.Close()) }()

	fmt.Fprintf(out, "%s (%s): µs to run and wait, on float32\n", local.Info().Spec, local.Info().Name)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "operation\telements\tdirect\tgraph\tremote\tjob\t")
	for _, o := range operations {
		for _, n := range sizes {
			fmt.Fprintf(table, "%s\t%d\t", o.name, n)
			for _, way := range []func() (float64, error){
				func() (float64, error) { return o.time(ctx, local, n, false) },
				func() (float64, error) { return o.time(ctx, local, n, true) },
				func() (float64, error) { return o.time(ctx, far, n, o.op != nil) },
				func() (float64, error) { return o.timeJob(ctx, local, n) },
			} {
				switch figure, err := way(); {
				case errors.Is(err, errors.ErrUnsupported):
					fmt.Fprint(table, "-\t")
				case err != nil:
					return fmt.Errorf("%s of %d: %w", o.name, n, err)
				default:
					fmt.Fprintf(table, "%.1f\t", figure)
				}
			}
			fmt.Fprintln(table)
		}
	}
	return table.Flush()
}

// median returns the microseconds that work takes once it is warm.
func median(work func() error) (float64, error) {
	const warmUps, least, most, budget = 2, 3, 101, 30 * time.Millisecond
	var samples []float64
	for i, spent := -warmUps, time.Duration(0); i < least || i < most && spent < budget; i++ {
		start := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		if took := time.Since(start); i >= 0 {
			samples, spent = append(samples, took.Seconds()*1e6), spent+took
		}
	}
	slices.Sort(samples)
	return samples[len(samples)/2], nil
}
