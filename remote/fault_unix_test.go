//go:build unix

package remote_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/kernflow/kernflow/remote"
)

func init() { slowTests["WorkerThatHangsIsEnded"] = testWorkerThatHangsIsEnded }

func testWorkerThatHangsIsEnded(t *testing.T) {
	s := serve(t, remote.ServerConfig{Limits: remote.Limits{Silence: 4 * time.Second}})
	idle, dev := open(t, s.URL()), open(t, s.URL())
	futures := pending(dev)
	ok(s.lastWorker().Signal(syscall.SIGSTOP))
	isLost(t, dev, futures, "silent")
	eventually(t, "its seat is free", func() bool { return s.Clients() == 1 })
	works(t, idle)
}
