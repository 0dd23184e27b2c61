package cpu

import (
	_ "embed"
	"fmt"
	"runtime"
	"sync"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

var (
	//go:embed guard.h
	guardSource string
	//go:embed share.h
	shareSource string
)

// cRuntime is the C code that runs kernels. A process has one, as it has one set
// of signal handlers and of cores, and never unloads it.
type cRuntime struct {
	launch, start, work, stop dl.Func

	mu       sync.Mutex
	contexts int // that use the helper threads
	helpers  sync.WaitGroup
}

var process struct {
	sync.Mutex
	runtime *cRuntime
}

// loadRuntime builds the runtime unless the process has it. A failure is not
// remembered: the next device may have a compiler.
func loadRuntime(build driver.BuildFunc) (*cRuntime, error) {
	process.Lock()
	defer process.Unlock()
	if process.runtime != nil {
		return process.runtime, nil
	}
	r := new(cRuntime)
	source := guardSource + shareSource
	program := &op.Program{Language: op.C, Name: "kernflow_runtime.c", Source: source, Generated: true}
	if err := build(program, r.load); err != nil {
		return nil, err
	}
	process.runtime = r
	return r, nil
}

func (r *cRuntime) load(b *toolchain.Binary) error {
	object, err := loadObject(b.Code)
	if err != nil {
		return err
	}
	var guard dl.Func
	err = object.Bind(map[string]*dl.Func{
		"kf_guard": &guard, "kf_launch": &r.launch, "kf_start": &r.start, "kf_work": &r.work, "kf_stop": &r.stop,
	})
	if err != nil {
		object.unload()
		return fmt.Errorf("kernflow: load the cpu runtime: %w", err)
	}
	dl.GuardFaults(func() { guard.Fast() })
	return nil
}

// holdHelpers starts the helper threads for the first context that needs them. They are
// goroutines, so their threads have the signal stack that the guard needs, but
// they stay in C, where waiting keeps no other goroutine from running.
func (r *cRuntime) holdHelpers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.contexts++
	if r.contexts > 1 {
		return
	}
	threads := int32(r.start.Fast(uintptr(runtime.GOMAXPROCS(0))))
	for thread := int32(1); thread < threads; thread++ {
		r.helpers.Go(func() { r.work.Fast(uintptr(thread)) })
	}
}

func (r *cRuntime) releaseHelpers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.contexts--
	if r.contexts == 0 {
		r.stop.Fast()
		r.helpers.Wait()
	}
}
