// Kernflow runs, draws, compiles and tunes kernels that a job file describes, and
// lends devices to other machines. It reaches devices through public packages only.
//
// Each command is a struct in its own file, which calls register from init and has
// the method Run(context.Context, *console) error.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
)

type command struct {
	name, summary string
	value         any
	tags          []string
}

var commands []command

// register adds a command. value points to its struct, whose Help method, if any,
// gives the details and examples. The tag `hidden:""` keeps a command, such as the
// entry of a child process, out of help and completion.
func register(name, summary string, value any, tags ...string) {
	commands = append(commands, command{name, summary, value, tags})
}

func newParser() *kong.Kong {
	options := []kong.Option{
		kong.Name("kernflow"),
		kong.Description("Run, draw, compile and tune GPU kernels."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	}
	slices.SortFunc(commands, func(a, b command) int { return cmp.Compare(a.name, b.name) })
	for _, c := range commands {
		options = append(options, kong.DynamicCommand(c.name, c.summary, "", c.value, c.tags...))
	}
	return kong.Must(&struct{}{}, options...)
}

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := newParser().Parse(args)
	if err != nil {
		// The message may quote an argument that is a URL with a secret.
		message := regexp.MustCompile(`://\S*@`).ReplaceAllString(err.Error(), "://…@")
		fmt.Fprintf(os.Stderr, "kernflow: %s\nSee \"kernflow --help\".\n", message)
		return exitUsage
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Listening for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// The first signal asks the command to end cleanly. A second ends the process.
	context.AfterFunc(ctx, stop)

	out := &console{stdout: os.Stdout, stderr: os.Stderr}
	parsed.BindTo(ctx, (*context.Context)(nil))
	return out.exitCode(ctx, parsed.Run(out))
}
