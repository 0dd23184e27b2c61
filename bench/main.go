// Bench times kernflow beside its rivals in one run, checks every result against
// plain Go, and prints each ratio with its target.
//
//	go run ./bench                          # on a GPU, beside hand-written CUDA C++ (needs nvcc)
//	go run ./bench -python jax,torch,cupy   # and beside those
//	go run ./bench -device cpu              # beside PoCL
//	go run ./bench -run 'solver|chain' -svg chart.svg
//
// A figure is the median wall time to completion, after a warm-up. The exit status
// is 1 if a measurement failed or a result was wrong; a missed target is only shown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

type options struct {
	device, baseline, svg, cpuProfile string
	rows                              *regexp.Regexp
	python                            []string
	quick, list, explain              bool
	timeout                           time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) options {
	o := options{rows: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.device, "device", "", "the `device` to time (default: the best one)")
	flags.Func("run", "time only the rows whose names match `regexp`", func(text string) (err error) {
		o.rows, err = regexp.Compile(text)
		return err
	})
	flags.Func("python", "also time these `libraries`: any of jax,torch,cupy", func(text string) error {
		o.python = strings.Split(text, ",")
		for _, library := range o.python {
			if !slices.Contains(pythonLibraries, library) {
				return fmt.Errorf("%q is not one of %v", library, pythonLibraries)
			}
		}
		return nil
	})
	flags.StringVar(&o.baseline, "baseline", "", "a `program` built from bench/peers/baseline.cu (default: build it with nvcc)")
	flags.StringVar(&o.svg, "svg", "", "draw the headline ratios in `file`")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a profile of the rows to `file`")
	flags.BoolVar(&o.quick, "quick", false, "use small sizes: checks that all works, but the figures mean little")
	flags.BoolVar(&o.list, "list", false, "print the names of the rows, and time nothing")
	flags.BoolVar(&o.explain, "explain", false, "print the plan of each graph")
	flags.DurationVar(&o.timeout, "timeout", time.Minute, "give up on one of kernflow's measurements after this long")
	_ = flags.Parse(args) // exits on an error
	return o
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	o := parseOptions(args)
	if dir := os.Getenv(freshProcessVariable); dir != "" {
		return timeCachedKernels(ctx, o, dir, out)
	}
	s, err := newSuite(ctx, o, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	rows := slices.DeleteFunc(s.rows(), func(r row) bool { return !o.rows.MatchString(r.name) })
	if len(rows) == 0 {
		return fmt.Errorf("no row on %s matches %q; see -list", s.info.Spec, o.rows)
	}
	if o.list {
		for _, r := range rows {
			fmt.Fprintln(out, r.name)
		}
		return nil
	}
	prepare(rows)
	return profile(o.cpuProfile, func() error { return s.report(rows) })
}

func profile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
