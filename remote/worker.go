package remote

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/remote/internal/session"
)

// The environment variables for secrets. Workers inherit neither.
const (
	// TokenVariable is where "kernflow serve" looks for a token.
	TokenVariable = "KERNFLOW_TOKEN"
	// URLVariable is where the command looks for servers' URLs, with spaces between them.
	URLVariable = "KERNFLOW_REMOTE"
)

var askedIfWorker atomic.Bool

// IsWorker reports whether a [Server] has started this process to run one client's
// work. A server starts its own program again, so a program that makes one begins
// its main, or its TestMain, with:
//
//	if remote.IsWorker() {
//		os.Exit(remote.RunWorker())
//	}
func IsWorker() bool {
	askedIfWorker.Store(true)
	return os.Getenv(session.Variable) != ""
}

// RunWorker serves one client, and returns the status that the process must then
// exit with: a kernel may still be running. The server logs the cause of a failure.
//
// Of the options, [kf.WithCacheDir] and [kf.WithSharedCache] count. The others are
// for the client to choose.
func RunWorker(opts ...kf.Option) int {
	var cfg device.Config
	for _, opt := range opts {
		opt(&cfg)
	}
	if err := session.Run(cfg); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// thisProgram refuses a program that would start servers without end.
func thisProgram() (string, error) {
	if !askedIfWorker.Load() || IsWorker() {
		return "", errors.New("kernflow: a server starts this program again for each client, " +
			"so main must begin with: if remote.IsWorker() { os.Exit(remote.RunWorker()) }")
	}
	program, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("kernflow: finding this program, to start workers: %w", err)
	}
	return program, nil
}
