package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

// runHereAndUnlock starts a new host task that waits for nothing, on the caller's goroutine.
func (t *Task) runHereAndUnlock() {
	t.stream.Scheduler.unqueued[t] = struct{}{}
	mu.Unlock()
	t.runOnHost()
}

func (t *Task) runOnHost() {
	mu.Lock()
	t.inheritLocked()
	t.started = true
	failed := t.failure != nil
	devices := append([]*Scheduler{t.stream.Scheduler}, t.otherDevices...)
	mu.Unlock()
	start := time.Now()
	// The task ends even if run calls runtime.Goexit, and then with this error.
	err := fmt.Errorf("kernflow: %s ended its goroutine", t.name)
	defer func() {
		end := time.Now()
		mu.Lock()
		defer mu.Unlock()
		if t.trace != nil && !failed {
			t.work.Spans = []op.Span{{Start: start, End: end}}
		}
		t.failLocked(err)
		t.endLocked()
	}()
	if !failed {
		ctx := context.WithValue(context.Background(), hostKey{}, devices)
		err = Protect(t.name, func() error { return t.run(ctx) })
	}
}

// hostKey holds, in the context of a task on the host, the devices that wait for it.
type hostKey struct{}

// CheckWait refuses a wait that could never end: one that a task on the host makes
// for the device that is waiting for it.
func (d *Scheduler) CheckWait(ctx context.Context) error {
	if devices, _ := ctx.Value(hostKey{}).([]*Scheduler); slices.Contains(devices, d) {
		return errors.New("kernflow: a Host step cannot wait for its own device, or one whose memory it uses: " +
			"use Download before it and Upload after it")
	}
	return nil
}

// Protect turns a panic in a user's function into an error.
func Protect(name string, fn func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("kernflow: %s panicked: %w\n%s", name, r, debug.Stack())
		default:
			err = fmt.Errorf("kernflow: %s panicked: %v\n%s", name, r, debug.Stack())
		}
	}()
	return fn()
}
