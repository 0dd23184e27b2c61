package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/kernflow/kernflow/cluster"
)

func init() { register("submit", "Run a job on a cluster, once for each value or file.", &submitCmd{}) }

type submitCmd struct {
	jobFlags
	hubFlags
	reportFlags
	Sweep   []string      `sep:"none" placeholder:"NAME=V,V" help:"Values of a var, or files for a buffer. Several sweeps give every combination."`
	Out     string        `short:"o" required:"" placeholder:"DIR" help:"The folder for the runs' folders."`
	Kind    string        `enum:"any,gpu,cuda,opencl,cpu" default:"any" help:"Only on devices of this kind: gpu, cuda, opencl or cpu."`
	Model   string        `placeholder:"WORDS" help:"Only on devices with these words in their name, such as H100."`
	MinMB   uint32        `name:"min-mb" placeholder:"N" help:"Only on devices with this many mebibytes of memory, or more."`
	Timeout time.Duration `placeholder:"TIME" help:"Fail a run that takes longer. By default there is no limit."`
}

func (*submitCmd) Help() string {
	return `The outputs of each run appear in DIR/NAME=V/. The runs go on if this command ends, and the same ` +
		`command then fetches only what is missing. Each input and output may have up to 1 GiB.

Examples:

  kernflow submit heat.yaml --sweep rate=0.1,0.2 --sweep rounds=1..50 --out results
  kernflow submit blur.yaml --sweep 'picture=photos/*.png' --model H100 --out blurred`
}

type submitReport struct {
	ID   string            `json:"id"`
	Runs []cluster.Outcome `json:"runs"`
}

func (c *submitCmd) Run(ctx context.Context, out *console) error {
	if c.Timeout < 0 {
		return badUsage("--timeout %v is negative", c.Timeout)
	}
	// Submit checks each run, whose values and files may mend what the job lacks. A
	// job that fails only its check comes with the error.
	j, err := c.load()
	if j == nil {
		return err
	}
	runs, err := cluster.Sweep(j, c.Sweep...)
	if err != nil {
		return usageError{err}
	}
	client, err := c.connect(ctx, out, outlastRestart)
	if err != nil {
		return err
	}
	defer client.Close()
	var report submitReport
	start := time.Now()
	waiting := sayWaiting(out)
	update, finish := out.progress("runs")
	opts := cluster.Options{Filter: c.filter(), Timeout: c.Timeout}
	opts.Progress = func(p cluster.Progress) {
		if report.ID == "" {
			report.ID = p.ID
			out.say("submission %s: %d of %d runs to fetch", p.ID, p.Runs-p.Done, p.Runs)
		}
		waiting(p)
		update(int64(p.Done+p.Failed), int64(p.Runs))
	}
	report.Runs, err = client.Submit(ctx, j, runs, c.Out, opts)
	finish()
	if ctx.Err() != nil && report.ID != "" {
		out.say(`queued runs go on: submit again to fetch them, or stop them with "kernflow cancel %s"`, report.ID)
	}
	if err != nil {
		return err
	}
	return c.conclude(out, report, time.Since(start))
}

func (c *submitCmd) filter() cluster.Filter {
	filter := cluster.Filter{GPU: c.Kind == "gpu", Model: c.Model, Memory: int64(c.MinMB) << 20}
	if c.Kind != "any" && c.Kind != "gpu" {
		filter.Backends = []string{c.Kind}
	}
	return filter
}

func (c *submitCmd) conclude(out *console, report submitReport, took time.Duration) error {
	var failed, kept int
	said := map[string]string{} // The first run that had each error.
	for _, run := range report.Runs {
		switch {
		case run.Kept:
			kept++
		case run.Error == "":
		case said[run.Error] != "":
			failed++
			out.say("%s failed as %s did", run.Name, said[run.Error])
		default:
			failed++
			said[run.Error] = run.Name
			out.say("%s failed on %s: %s", run.Name, run.Host, run.Error)
		}
	}
	fetched := len(report.Runs) - kept - failed
	out.say("%d fetched, %d already here and %d failed, in %.3g s", fetched, kept, failed, took.Seconds())
	err := out.report(c.reportFlags, report, func(w io.Writer) {
		for _, run := range report.Runs {
			if run.Error == "" {
				fmt.Fprintln(w, filepath.Join(c.Out, run.Name))
			}
		}
	})
	if err == nil && failed > 0 {
		return fmt.Errorf("%d of %d runs failed", failed, len(report.Runs))
	}
	return err
}
