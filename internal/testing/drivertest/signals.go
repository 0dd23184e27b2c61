package drivertest

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// CheckSignals fails the test, or crashes it, unless Go still turns a nil pointer
// into a panic and delivers signals.
func CheckSignals(t testing.TB) {
	t.Helper()
	if _, ok := follow(nil).(runtime.Error); !ok {
		t.Error("a nil pointer did not panic")
	}
	if signals := offStack(); signals != nil {
		t.Fatalf("handlers lack SA_ONSTACK: %v", signals)
	}
	if runtime.GOOS == "windows" {
		return
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	received := make(chan os.Signal, 1)
	defer signal.Stop(received)
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT} {
		signal.Notify(received, sig)
		if err := self.Signal(sig); err != nil {
			t.Fatal(err)
		}
		select {
		case <-received:
		case <-time.After(time.Minute):
			t.Fatalf("signal.Notify missed %v", sig)
		}
	}
}

//go:noinline
func follow(p *int) (result any) {
	defer func() { result = recover() }()
	return *p
}
