package client

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A waiter spins for at most spinTime, and only with cores to spare for the
// goroutines that carry its answer.
const spinTime, minSpinCores = 300 * time.Microsecond, 8

// spinning is held by the one goroutine of the process that may spin.
var spinning atomic.Bool

// ask sends the fence's mark, and spins if the last answer came soon. The caller
// then needs no waking, nor the scheduler a goroutine to watch for it.
func (f *fence) ask() {
	if !f.asked.IsZero() || f.arrived() {
		return
	}
	f.asked = time.Now()
	f.x.out.hurry()
	worthSpinning := f.x.near.Load() && min(runtime.GOMAXPROCS(0), runtime.NumCPU()) >= minSpinCores
	if !worthSpinning || !spinning.CompareAndSwap(false, true) {
		return
	}
	defer spinning.Store(false)
	// gRPC's writer is next in line for this thread.
	runtime.Gosched()
	for time.Since(f.asked) < spinTime {
		if f.arrived() {
			return
		}
	}
}
