package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a fault of the command line that its parser cannot see.
type usageError struct{ error }

func badUsage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// console holds the habits that all commands share: results go to stdout, and
// messages and progress to stderr.
type console struct {
	stdout io.Writer
	stderr *os.File
}

// reportFlags is embedded in every command that prints a report.
type reportFlags struct {
	JSON bool `help:"Print the report as JSON."`
}

// report prints value as JSON, or else calls text, whose tabs become columns.
func (c *console) report(flags reportFlags, value any, text func(io.Writer)) error {
	if flags.JSON {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	columns := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	text(columns)
	return columns.Flush()
}

// orEmpty makes a list print in JSON as [] and never as null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// say prints one line of message.
func (c *console) say(format string, args ...any) {
	fmt.Fprintf(c.stderr, format+"\n", args...)
}

// exitCode reports a command's error. A server that stops on a signal returns nil.
func (c *console) exitCode(ctx context.Context, err error) int {
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		c.say("kernflow: interrupted")
		return exitInterrupted
	}
	c.say("kernflow: %s", strings.TrimPrefix(err.Error(), "kernflow: "))
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	return exitFailure
}

// progress shows a bar, on a terminal only. Any goroutine may call update; finish
// removes the bar.
func (c *console) progress(label string) (update func(done, total int64), finish func()) {
	if !term.IsTerminal(int(c.stderr.Fd())) {
		return func(int64, int64) {}, func() {}
	}
	bars := mpb.New(mpb.WithOutput(c.stderr), mpb.WithWidth(40))
	bar := bars.AddBar(0,
		mpb.PrependDecorators(decor.Name(label+" "), decor.CountersNoUnit("%d/%d")),
		mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	update = func(done, total int64) {
		bar.SetTotal(total, false)
		bar.SetCurrent(done)
	}
	return update, func() {
		bar.Abort(true)
		bars.Wait()
	}
}

// byteSize formats a number of bytes for people.
func byteSize(n int64) string { return fmt.Sprintf("% .1f", decor.SizeB1024(n)) }
