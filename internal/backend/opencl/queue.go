package opencl

import (
	"bytes"
	"cmp"
	"math/bits"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

const (
	// maxUploads bounds the copies that wait for the device to take them.
	maxUploads = 64
	// maxFillBytes keeps a fill within what drivers count in 32 bits.
	maxFillBytes = 1 << 30
)

type queue struct {
	ctx    *context
	handle uintptr
	// uploads keeps the data of unfinished writes alive, oldest first.
	uploads []upload
	pattern [128]byte
}

type upload struct {
	data []byte
	done *event
}

// start checks a call that has queued a command, and sends that on its way: a
// driver may otherwise hold it back until somebody waits.
func (q *queue) start(call string, result uintptr) error {
	if err := q.ctx.check(call, status(result)); err != nil {
		return err
	}
	return q.ctx.check("clFlush", status(cl.Flush.Fast(q.handle)))
}

func (q *queue) Copy(dst, src driver.Pointer, bytes int64) error {
	return q.start("clEnqueueCopyBuffer", cl.EnqueueCopyBuffer.Fast(q.handle, src.Base, dst.Base,
		uintptr(src.Off), uintptr(dst.Off), uintptr(bytes), 0, 0, 0))
}

func (q *queue) Set(dst driver.Pointer, value byte, bytes int64) error {
	// Drivers fill a pattern at a time. GPUs have a fast path up to 4 bytes.
	widest := int64(len(q.pattern))
	if q.ctx.info.GPU {
		widest = 4
	}
	width := uintptr(1) << bits.TrailingZeros64(uint64(dst.Off|bytes|widest))
	for i := range width {
		q.pattern[i] = value
	}
	for done := int64(0); done < bytes; done += maxFillBytes {
		result := cl.EnqueueFillBuffer.Call(q.handle, dst.Base, uintptr(unsafe.Pointer(&q.pattern)), width,
			uintptr(dst.Off+done), uintptr(min(bytes-done, maxFillBytes)), 0, 0, 0)
		if err := q.start("clEnqueueFillBuffer", result); err != nil {
			return err
		}
	}
	return nil
}

// Upload writes from a copy, as a blocking write would wait for the whole queue.
func (q *queue) Upload(dst driver.Pointer, src []byte) error {
	for len(q.uploads) > 0 && (len(q.uploads) >= maxUploads || q.uploads[0].done.ended()) {
		if err := q.retireUpload(); err != nil {
			return err
		}
	}
	u := upload{bytes.Clone(src), &event{ctx: q.ctx}}
	result := cl.EnqueueWriteBuffer.Call(q.handle, dst.Base, 0, uintptr(dst.Off), uintptr(len(src)),
		uintptr(unsafe.Pointer(&u.data[0])), 0, 0, uintptr(unsafe.Pointer(&u.done.handle)))
	if status(result) == success {
		q.uploads = append(q.uploads, u)
	}
	return q.start("clEnqueueWriteBuffer", result)
}

func (q *queue) retireUpload() error {
	err := q.uploads[0].done.Wait()
	q.uploads[0] = upload{}
	q.uploads = q.uploads[1:]
	return err
}

func (q *queue) Download(dst []byte, src driver.Pointer) error {
	return q.ctx.moveDirectly(q.handle, src, dst, false)
}

func (q *queue) After(other driver.Queue) error {
	fence, err := other.Mark()
	if err != nil {
		return err
	}
	e := fence.(*event)
	defer e.release()
	result := cl.EnqueueBarrierWithWaitList.Call(q.handle, 1, uintptr(unsafe.Pointer(&e.handle)), 0)
	return q.start("clEnqueueBarrierWithWaitList", result)
}

// Mark touches no state of q, so it may run beside the other methods.
func (q *queue) Mark() (driver.Fence, error) {
	e := &event{ctx: q.ctx}
	result := cl.EnqueueMarkerWithWaitList.Call(q.handle, 0, 0, uintptr(unsafe.Pointer(&e.handle)))
	if err := q.start("clEnqueueMarkerWithWaitList", result); err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

func (q *queue) Stamp() (driver.Stamp, error) {
	fence, err := q.Mark()
	if err != nil {
		return nil, err
	}
	return fence.(*event), nil
}

func (q *queue) Close() error {
	var err error
	for len(q.uploads) > 0 {
		err = cmp.Or(err, q.retireUpload())
	}
	return cmp.Or(err, q.ctx.check("clReleaseCommandQueue", status(cl.ReleaseCommandQueue.Fast(q.handle))))
}
