// Remote times a device over loopback TLS beside the same device in this process,
// and beside bare gRPC and one bare TLS stream to another process.
//
//	go run ./bench/remote [-device cuda] [-mb 256] [-samples 15]
//
// The contenders take turns, and a figure is the median of its samples. The exit
// status is 1 if a result was wrong; a missed target is only shown.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

type options struct {
	device      string
	mb, samples int
}

func main() {
	runChild()
	var o options
	flag.StringVar(&o.device, "device", "", "the device to time (default: the best one)")
	flag.IntVar(&o.mb, "mb", 256, "mebibytes of bulk data")
	flag.IntVar(&o.samples, "samples", 15, "samples of each figure")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

// runChild does not return in a process that this program has started.
func runChild() {
	if remote.IsWorker() {
		os.Exit(remote.RunWorker())
	}
	if identity := os.Getenv(baselineVariable); identity != "" {
		if err := serveBaselines(identity); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

type bench struct {
	options
	ctx       context.Context
	out       io.Writer
	url       string
	near, far *kf.Device
	bare      *baselines
}

func run(ctx context.Context, out io.Writer, o options) (err error) {
	if o.mb < 1 || o.mb > 1<<14 || o.samples < 1 {
		return errors.New("want at least one sample, and 1 to 16384 mebibytes")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, err := remote.NewServer(listener, remote.ServerConfig{})
	if err != nil {
		return err
	}
	defer server.Close()
	go server.Serve() //nolint:errcheck // Open reports a server that does not serve.

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	b := &bench{options: o, ctx: ctx, out: table, url: server.URL()}
	if b.near, err = kf.Open(ctx, o.device); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.near.Close()) }()
	if b.far, err = remote.Open(ctx, b.url, o.device); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.far.Close()) }()
	if b.bare, err = startBaselines(); err != nil {
		return err
	}
	defer b.bare.close()

	fmt.Fprintf(out, "%s (%s), %d cores\n", b.far.Info().Spec, b.far.Info().Name, runtime.NumCPU())
	fmt.Fprintln(table, "WORK\tREMOTE\tBESIDE\tRESULT\tTARGET")
	for _, row := range []func() error{b.pipelined, b.graphs, b.bulk, b.distant, b.opening} {
		if err := row(); err != nil {
			return err
		}
	}
	return nil
}

// medians runs the contenders in turn, and returns the microseconds that each takes
// for one of its count repetitions.
func (b *bench) medians(count int, contenders ...func() error) ([]float64, error) {
	samples := make([][]float64, len(contenders))
	for range b.samples + 1 {
		for i, contender := range contenders {
			start := time.Now()
			for range count {
				if err := contender(); err != nil {
					return nil, err
				}
			}
			samples[i] = append(samples[i], time.Since(start).Seconds()*1e6/float64(count))
		}
	}
	medians := make([]float64, len(contenders))
	for i, all := range samples {
		warm := all[1:]
		slices.Sort(warm)
		medians[i] = warm[len(warm)/2]
	}
	return medians, nil
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
