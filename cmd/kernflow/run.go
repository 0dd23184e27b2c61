package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/atomicfile"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

func init() { register("run", "Run a job file.", &runCmd{}) }

type runCmd struct {
	jobFlags
	deviceFlags
	tunedFlags
	reportFlags
	Out    string   `short:"o" default:"." placeholder:"DIR" help:"The folder for the outputs."`
	Print  []string `short:"p" placeholder:"BUFFER" help:"Print a buffer's values afterwards."`
	Check  bool     `help:"Look for indices out of range and stray writes. Slow."`
	Verify bool     `help:"First check that the optimised graph gives the bits of the steps run one by one."`
	Trace  string   `placeholder:"FILE" help:"Write the time of each launch, for Perfetto."`
}

func (*runCmd) Help() string {
	return `Outputs are written only if the whole job succeeds. A job that has been tuned for the device runs ` +
		`with the best values found.

Examples:

  kernflow run heat.yaml --set rounds=5000 --out results
  kernflow run blur.yaml --load picture=photo.png --device opencl
  kernflow run solve.yaml --device server.url --print residual`
}

type runReport struct {
	Device string         `json:"device"`
	Tuned  tune.Candidate `json:"tuned,omitempty"`
	// Seconds covers the steps and any compiling, but not loading and saving.
	Seconds float64          `json:"seconds"`
	Outputs []string         `json:"outputs"`
	Values  map[string][]any `json:"values,omitempty"`
}

func (c *runCmd) Run(ctx context.Context, out *console) error {
	j, err := c.load()
	if err != nil {
		return err
	}
	for _, name := range c.Print {
		if !slices.Contains(j.Buffers(), name) {
			return badUsage("--print %s: the job's buffers are %s", name, strings.Join(j.Buffers(), ", "))
		}
	}
	dev, err := c.open(ctx, j, c.Check)
	if err != nil {
		return err
	}
	defer closeDevice(ctx, dev)
	report := &runReport{Device: dev.Info().Name, Outputs: []string{}, Values: map[string][]any{}}
	if j, report.Tuned, err = c.applyTuned(j, dev, out); err != nil {
		return err
	}
	var files atomicfile.Files
	defer files.Discard()
	if err := c.execute(ctx, j, dev, &files, report); err != nil {
		return err
	}
	if err := files.Commit(); err != nil {
		return err
	}
	if !c.JSON {
		out.say("ran %s on %s in %.3g s", c.Job, report.Device, report.Seconds)
	}
	return out.report(c.reportFlags, report, func(w io.Writer) {
		for _, name := range c.Print {
			fmt.Fprintln(w, name, "=", report.Values[name])
		}
		for _, path := range report.Outputs {
			fmt.Fprintln(w, path)
		}
	})
}

// execute starts the output files first, so that a folder that cannot be written
// does not cost the user a long run.
func (c *runCmd) execute(
	ctx context.Context, j *job.Job, dev *kf.Device, files *atomicfile.Files, report *runReport,
) error {
	in, err := j.On(dev)
	if err != nil {
		return err
	}
	defer in.Close()
	writers := map[string]io.Writer{}
	for _, o := range j.Outputs() {
		path := filepath.Join(c.Out, o.File)
		if writers[o.File], err = files.Create(path); err != nil {
			return err
		}
		report.Outputs = append(report.Outputs, path)
	}
	if err := in.Load(ctx); err != nil {
		return err
	}
	if c.Verify {
		if err := in.Graph().Verify(ctx, dev); err != nil {
			return in.Locate(ctx, err)
		}
	}
	start := time.Now()
	if err := c.runTraced(ctx, in, dev, files); err != nil {
		return err
	}
	report.Seconds = time.Since(start).Seconds()
	for _, name := range c.Print {
		a, err := in.Read(ctx, name)
		if err != nil {
			return err
		}
		report.Values[name] = printable(a)
	}
	return in.Save(ctx, func(file string) (io.Writer, error) { return writers[file], nil })
}

func (c *runCmd) runTraced(ctx context.Context, in *job.Instance, dev *kf.Device, files *atomicfile.Files) error {
	if c.Trace == "" {
		return in.Run(ctx)
	}
	w, err := files.Create(c.Trace)
	if err != nil {
		return err
	}
	trace := dev.StartTrace()
	if err := in.Run(ctx); err != nil {
		return err
	}
	return trace.Stop(ctx, w)
}

// printable returns an array's elements, as text where JSON has no such number.
func printable(a *job.Array) []any {
	data := reflect.ValueOf(a.Data)
	values := make([]any, data.Len())
	for i := range values {
		text := fmt.Sprint(data.Index(i))
		x, err := strconv.ParseFloat(text, 64)
		if err == nil && !math.IsNaN(x) && !math.IsInf(x, 0) {
			values[i] = json.Number(text)
		} else {
			values[i] = text
		}
	}
	return values
}

// tunedFlags is embedded in the commands that use what tune has found.
type tunedFlags struct {
	NoTuned bool `help:"Ignore what \"kernflow tune\" has found."`
}

// applyTuned leaves the job alone if --set names a tuned var, since the values were
// only checked together.
func (f *tunedFlags) applyTuned(j *job.Job, dev *kf.Device, out *console) (*job.Job, tune.Candidate, error) {
	isSet := func(p job.Parameter) bool {
		_, set := j.Var(p.Name)
		return set
	}
	if f.NoTuned || slices.ContainsFunc(j.Parameters(), isSet) {
		return j, nil, nil
	}
	best, err := tune.OpenStore("").Best(j, dev.Info())
	if best == nil {
		return j, nil, err
	}
	out.say("using the tuned values %s", best.Candidate)
	j, err = j.Set(best.Candidate.Assignments()...)
	return j, best.Candidate, err
}
