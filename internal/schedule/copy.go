package schedule

import (
	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/internal/op"
)

// A copy between devices that cannot reach each other holds two chunks of this size.
const stagingBytes = 16 << 20

// Copy moves bytes between any two allocations, like memmove, and returns when they
// have arrived. The caller is a task that uses both.
func Copy(dst *Allocation, to op.Range, src *Allocation, from op.Range) error {
	writer, reader := dst.Scheduler.Executor, src.Scheduler.Executor
	overlap := dst == src && to.Overlaps(from)
	if !overlap {
		if done, err := writer.CopyFrom(to, reader, from); done || err != nil {
			return err
		}
	}
	size := min(to.Len, stagingBytes)
	var chunks [2][]byte
	var writing errgroup.Group
	for i, moved := 0, int64(0); moved < to.Len; i, moved = 1-i, moved+size {
		n, at := min(size, to.Len-moved), moved
		if overlap && to.Off > from.Off {
			at = to.Len - moved - n
		}
		if chunks[i] == nil {
			chunks[i] = make([]byte, size)
		}
		chunk := chunks[i][:n]
		err := reader.Read(chunk, op.Range{Buffer: from.Buffer, Off: from.Off + at, Len: n})
		if earlier := writing.Wait(); earlier != nil {
			return earlier
		} else if err != nil {
			return err
		}
		writing.Go(func() error { return writer.Write(op.Range{Buffer: to.Buffer, Off: to.Off + at, Len: n}, chunk) })
	}
	return writing.Wait()
}
