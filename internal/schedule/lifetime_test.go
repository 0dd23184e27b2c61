package schedule

import (
	"bytes"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/fakedevice"
)

func (r *rig) wantAllocated(a *Allocation, want bool) {
	r.t.Helper()
	if got := r.fake.Allocated(a.ID); got != want {
		r.t.Errorf("%s is allocated: %v, want %v", a.Name(), got, want)
	}
}

func TestIdleAllocationIsFreedBeforeCloseReturns(t *testing.T) {
	testRig(t, func(_ *testing.T, r *rig) {
		a := r.alloc(8)
		a.Close()
		r.wantAllocated(a, false)
		a.Close()
		r.wantResult(r.do(launch("late", reads(a))), op.ErrClosed)
		r.wantLog(r.queue)
	})
}

func TestClosedAllocationOutlivesItsUsers(t *testing.T) {
	for name, bytes := range map[string]int64{"a use of its bytes": 8, "a use of none": 0} {
		t.Run(name, func(t *testing.T) {
			testRig(t, func(t *testing.T, r *rig) {
				a := r.alloc(8)
				r.queue.Hold()
				r.do(r.failing("user", part(a, op.Read, 0, bytes)))
				a.Close()
				synctest.Wait()
				r.wantAllocated(a, true)
				if n := r.Stats().BytesInUse; n != 0 {
					t.Errorf("%d bytes count as in use", n)
				}
				r.queue.Release()
				r.wantSync(errBroken)
				r.wantAllocated(a, false)
			})
		})
	}
}

func TestAfterwardsAndPendingWaitForTheirTask(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		var pending Pending
		var freed atomic.Bool
		r.queue.Hold()
		task := r.Default.Submit(&Batch{Requests: []Request{r.failing("bad")}, Holders: []*Pending{&pending}})
		r.Afterwards(task, func() { freed.Store(true) })
		synctest.Wait()
		if freed.Load() || !pending.Busy() {
			t.Error("the task counts as ended before it has run")
		}
		r.queue.Release()
		r.wantSync(errBroken)
		if !freed.Load() || pending.Busy() || pending.Wait(t.Context()) != nil {
			t.Error("the task counts as running, or its error has spread")
		}
	})
}

// The garbage collector takes part in reclaiming memory, so this cannot run under synctest.
func TestAllocReclaimsMemoryThatIsAboutToBeFreed(t *testing.T) {
	r := newRig(t)
	a := r.alloc(fakedevice.Memory)
	r.do(launch("user", reads(a)))
	runtime.AddCleanup(new(*byte), (*Allocation).CloseLater, a)
	r.alloc(8)
	if _, err := r.Alloc(fakedevice.Memory); !errors.Is(err, op.ErrOutOfMemory) {
		t.Errorf("Alloc of too much returned %v", err)
	}
}

func TestDetachReplacesTheMemoryOfATaskThatHasNotStarted(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		slow, compiled := r.compiling("slow")
		replaced := false
		r.do(slow).Detach(func() { replaced = true })
		compiled()
		if !replaced {
			t.Error("the waiting task kept its memory")
		}
		quick := r.do(launch("quick"))
		synctest.Wait()
		quick.Detach(func() { t.Error("the issued task got other memory") })
	})
}

func TestStreamCloseWaitsForItsWorkAndFailsLaterWork(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		a := r.alloc(8)
		other, otherQueue := r.stream()
		otherQueue.Hold()
		submit(other, launch("early"))
		r.wantWait(func() { _ = other.Close() }, otherQueue.Release)
		if n := r.Stats().Streams; n != 1 {
			t.Errorf("%d streams are open", n)
		}
		r.wantResult(submit(other, launch("late", writes(a))), op.ErrClosed)
		r.wantResult(r.do(launch("reader", reads(a))), op.ErrClosed)
		r.wantLog(otherQueue, "early")
	})
}

func TestCloseWaitsForWorkAndReturnsTheUnseenError(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		a := r.alloc(8)
		r.queue.Hold()
		r.do(r.failing("bad"))
		var err error
		r.wantWait(func() { err = r.Close() }, r.queue.Release)
		if !errors.Is(err, errBroken) || !r.fake.Closed() {
			t.Errorf("Close returned %v, and closed the executor: %v", err, r.fake.Closed())
		}
		if err := r.Close(); err != nil {
			t.Errorf("the second Close returned %v", err)
		}
		r.wantResult(r.do(launch("late")), op.ErrClosed)
		r.wantSync(op.ErrClosed)
		if err := a.Err(); !errors.Is(err, op.ErrClosed) {
			t.Errorf("the allocation's Err is %v", err)
		}
	})
}

func TestCloseWaitsForDirectCalls(t *testing.T) {
	testRig(t, func(_ *testing.T, r *rig) {
		proceed := make(chan struct{})
		go func() { _ = r.Call(func() error { <-proceed; return nil }) }()
		synctest.Wait()
		r.wantWait(func() { _ = r.Close() }, func() { close(proceed) })
	})
}

func TestCopyIsLikeMemmove(t *testing.T) {
	const size = stagingBytes + 1000
	for _, shift := range []int64{-3, 3} {
		r := newRig(t)
		a := r.alloc(size + 6)
		whole := op.Range{Buffer: a.ID, Len: a.Bytes}
		want := bytes.Repeat([]byte("0123456"), size/7+2)[:a.Bytes]
		got := make([]byte, a.Bytes)
		to, from := op.Range{Buffer: a.ID, Off: 3 + shift, Len: size}, op.Range{Buffer: a.ID, Off: 3, Len: size}
		err := errors.Join(r.fake.Write(whole, want), Copy(a, to, a, from), r.fake.Read(got, whole))
		copy(want[to.Off:], want[from.Off:from.End()])
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("a shift by %d moved the wrong bytes, with error %v", shift, err)
		}
	}
}
