package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/kernflow/kernflow/cluster"
)

func init() {
	register("status", "Show a cluster's submissions.", &statusCmd{})
	register("cancel", "Stop a submission's runs.", &cancelCmd{})
}

type statusCmd struct {
	hubFlags
	reportFlags
}

func (*statusCmd) Help() string {
	return `FETCHED and FAILED count the results that "kernflow submit" has had. "kernflow devices" lists the workers.

Examples:

  kernflow status
  kernflow status --hub hub.url --json`
}

func (c *statusCmd) Run(ctx context.Context, out *console) error {
	client, err := c.connect(ctx, out)
	if err != nil {
		return err
	}
	defer client.Close()
	all, err := client.Status(ctx)
	if err != nil {
		return err
	}
	return out.report(c.reportFlags, all, func(w io.Writer) {
		if len(all) == 0 {
			fmt.Fprintln(w, "nothing has been submitted")
			return
		}
		fmt.Fprintln(w, "ID\tJOB\tFROM\tSTARTED\tRUNS\tQUEUED\tRUNNING\tFETCHED\tFAILED\tSTATE")
		for _, s := range all {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\t%d\t%s\n",
				s.ID, s.Job, s.Host, s.Started.Local().Format(time.DateTime),
				s.Runs, s.Unfinished-s.Running, s.Running, s.Done, s.Failed, stateOf(s))
		}
	})
}

func stateOf(s cluster.Status) string {
	switch {
	case s.Done+s.Failed == s.Runs:
		return "finished"
	case s.Cancelled:
		return "cancelled"
	case s.Unfinished == 0:
		return "to be fetched"
	case s.Devices == 0:
		return "waiting for a " + s.Filter.String()
	default:
		return "running"
	}
}

type cancelCmd struct {
	hubFlags
	ID []string `arg:"" help:"A submission's ID, or its start, from \"kernflow status\"."`
}

func (*cancelCmd) Help() string {
	return `Queued runs are dropped and running ones are stopped. Results stay, so submitting again resumes.

Examples:

  kernflow cancel 3f9a`
}

func (c *cancelCmd) Run(ctx context.Context, out *console) error {
	client, err := c.connect(ctx, out)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, id := range c.ID {
		if err := client.Cancel(ctx, id); err != nil {
			return err
		}
		out.say("cancelled %s", id)
	}
	return nil
}
