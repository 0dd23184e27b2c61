package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/atomicfile"
	"github.com/kernflow/kernflow/job"
)

func init() { register("graph", "Draw a job, or explain its plan.", &graphCmd{}) }

type graphCmd struct {
	jobFlags
	deviceFlags
	tunedFlags
	reportFlags
	Explain     bool   `help:"Print the launches that the device would run, and why each waits."`
	Format      string `enum:",dot,svg,png,pdf" default:"" placeholder:"FORMAT" help:"dot, svg, png or pdf. By default the extension of --out, or else dot."`
	Out         string `short:"o" placeholder:"FILE" help:"Write to a file."`
	HideData    bool   `help:"Leave out the buffers."`
	HideOrder   bool   `help:"Leave out the dependencies between steps."`
	HideDetails bool   `help:"Leave out types, sizes and arguments."`
	LeftToRight bool   `help:"Lay the picture out sideways."`
	Dark        bool   `help:"Draw light on dark."`
}

func (*graphCmd) Help() string {
	return `Nothing runs. Formats other than dot need Graphviz. A picture needs no device that can run the job, ` +
		`but without one every pointer of a .cu or .cl kernel counts as written. --json implies --explain.

Examples:

  kernflow graph heat.yaml -o heat.svg
  kernflow graph heat.yaml --explain`
}

// chooseFormat refuses to put one kind of content in a file named for another.
func (c *graphCmd) chooseFormat() error {
	extension := strings.TrimPrefix(strings.ToLower(filepath.Ext(c.Out)), ".")
	isPicture := slices.Contains([]string{"svg", "png", "pdf"}, extension)
	switch {
	case c.Explain || c.JSON:
		if isPicture || c.Format != "" {
			return badUsage("a plan is text: leave out --explain and --json to draw a picture")
		}
	case c.Format != "":
	case isPicture:
		c.Format = extension
	case slices.Contains([]string{"", "dot", "gv"}, extension):
		c.Format = "dot"
	default:
		return badUsage("--out %s: want a name that ends in .dot, .svg, .png or .pdf, or else --format", c.Out)
	}
	return nil
}

func (c *graphCmd) Run(ctx context.Context, out *console) error {
	if err := c.chooseFormat(); err != nil {
		return err
	}
	j, err := c.load()
	if err != nil {
		return err
	}
	var result bytes.Buffer
	if c.Explain || c.JSON {
		err = c.explain(ctx, j, &console{stdout: &result, stderr: out.stderr})
	} else {
		err = c.draw(ctx, j, &result, out)
	}
	write := func(w io.Writer) error {
		_, err := result.WriteTo(w)
		return err
	}
	switch {
	case err != nil:
		return err
	case c.Out != "":
		return atomicfile.WriteFile(c.Out, write)
	default:
		return write(out.stdout)
	}
}

func (c *graphCmd) explain(ctx context.Context, j *job.Job, out *console) error {
	dev, err := c.open(ctx, j, false)
	if err != nil {
		return err
	}
	defer closeDevice(ctx, dev)
	if j, _, err = c.applyTuned(j, dev, out); err != nil {
		return err
	}
	in, err := j.On(dev)
	if err != nil {
		return err
	}
	defer in.Close()
	plan, err := in.Graph().Explain(ctx, dev)
	if err != nil {
		return in.Locate(ctx, err)
	}
	plan.Launches = orEmpty(plan.Launches)
	plan.Edges = orEmpty(plan.Edges)
	plan.Notes = orEmpty(plan.Notes)
	for i, l := range plan.Launches {
		plan.Launches[i].Steps = orEmpty(l.Steps)
	}
	return out.report(c.reportFlags, plan, func(w io.Writer) { fmt.Fprint(w, plan) })
}

func (c *graphCmd) draw(ctx context.Context, j *job.Job, w io.Writer, out *console) error {
	opts := kf.DOTOptions{
		HideData: c.HideData, HideOrder: c.HideOrder, HideDetails: c.HideDetails,
		LeftToRight: c.LeftToRight, Dark: c.Dark,
	}
	dev, err := c.open(ctx, j, false)
	if errors.Is(err, kf.ErrNoDevice) && c.Device == "" {
		dev, err = kf.Open(ctx, "cpu")
	}
	if err != nil {
		return err
	}
	defer closeDevice(ctx, dev)
	if !slices.Contains(j.Backends(), dev.Info().Backend) {
		out.say("%s cannot compile the job's kernels, so all their pointers are drawn as written", dev.Info().Spec)
	} else if j, _, err = c.applyTuned(j, dev, out); err != nil {
		return err
	}
	var dot bytes.Buffer
	if err := j.WriteDOT(ctx, &dot, dev, opts); err != nil {
		return err
	}
	if c.Format == "dot" {
		_, err := dot.WriteTo(w)
		return err
	}
	graphviz := exec.CommandContext(ctx, "dot", "-T"+c.Format)
	graphviz.Stdin, graphviz.Stdout, graphviz.Stderr = &dot, w, out.stderr
	if err := graphviz.Run(); err != nil {
		return fmt.Errorf("drawing %s needs Graphviz's dot (apt install graphviz, or brew install graphviz): %w",
			c.Format, err)
	}
	return nil
}
