//go:build !race

package cuda

import "testing"

func TestLaunchAndWaitAllocateNothing(t *testing.T) {
	r := newRig(t)
	l := r.add(r.alloc(4), 1)
	allocations := testing.AllocsPerRun(100, func() {
		r.Must(r.queue.Launch(&l))
		f := must(r.queue.Mark())
		f.Poll(true)
		r.Must(f.Wait())
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
