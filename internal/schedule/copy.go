package schedule

import (
	"cmp"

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
	// One chunk is read while the one before is being written.
	var chunk, previous []byte
	var writing errgroup.Group
	for moved := int64(0); moved < to.Len; moved += stagingBytes {
		n := min(stagingBytes, to.Len-moved)
		at := moved
		if overlap && to.Off > from.Off {
			at = to.Len - moved - n // Going backwards reads each byte before it is overwritten.
		}
		if chunk == nil {
			chunk = make([]byte, n)
		}
		data := chunk[:n]
		readErr := reader.Read(data, op.Range{Buffer: from.Buffer, Off: from.Off + at, Len: n})
		if err := cmp.Or(writing.Wait(), readErr); err != nil {
			return err
		}
		writing.Go(func() error { return writer.Write(op.Range{Buffer: to.Buffer, Off: to.Off + at, Len: n}, data) })
		chunk, previous = previous, chunk
	}
	return writing.Wait()
}
