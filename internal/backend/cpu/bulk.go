package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
)

// Data moves in Go, not in the C runtime, so that it needs no compiler.
const (
	// parallelBytes is the least work that repays waking a goroutine.
	parallelBytes = 512 << 10
	// pieceBytes bounds the time that a copy, which cannot be preempted, holds up
	// the garbage collector. It is a huge page, so one thread faults each in.
	pieceBytes = hugePage
)

func view(p driver.Pointer, bytes int64) []byte { return dl.Bytes(p.Address(), bytes) }

func move(dst, src []byte) {
	if len(dst) < 2*parallelBytes {
		copy(dst, src)
		return
	}
	inPieces(len(dst), func(lo, hi int) { copy(dst[lo:hi], src[lo:hi]) })
}

func fill(dst []byte, value byte) {
	if len(dst) < 2*parallelBytes {
		repeat(dst, value)
		return
	}
	inPieces(len(dst), func(lo, hi int) { repeat(dst[lo:hi], value) })
}

func repeat(dst []byte, value byte) {
	if value == 0 {
		clear(dst)
		return
	}
	const cached = 16 << 10
	dst[0] = value
	for done := 1; done < len(dst); {
		done += copy(dst[done:], dst[:min(done, cached)])
	}
}

// inPieces shares 0 to n-1 among the cores, the caller's included.
func inPieces(n int, do func(lo, hi int)) {
	threads := min(runtime.GOMAXPROCS(0), n/parallelBytes)
	const page = 4096
	piece := min(pieceBytes, (n/threads+page)&^(page-1))
	var next atomic.Int64
	work := func() {
		for {
			lo := int(next.Add(int64(piece))) - piece
			if lo >= n {
				return
			}
			do(lo, min(lo+piece, n))
		}
	}
	var helpers sync.WaitGroup
	for range threads - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
