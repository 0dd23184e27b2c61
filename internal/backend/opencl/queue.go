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
	device *device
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
	if err := q.device.check(call, status(result)); err != nil {
		return err
	}
	return q.device.check("clFlush", status(cl.flush.Fast(q.handle)))
}

func (q *queue) Launch(l *driver.Launch) error { return l.Function.(*function).launch(q, l) }

func (q *queue) Copy(dst, src driver.Pointer, bytes int64) error {
	return q.start("clEnqueueCopyBuffer",
		cl.copy.Fast(q.handle, src.Base, dst.Base, uintptr(src.Off), uintptr(dst.Off), uintptr(bytes), 0, 0, 0))
}

func (q *queue) Set(dst driver.Pointer, value byte, bytes int64) error {
	// Drivers fill a pattern at a time. GPUs have a fast path up to 4 bytes.
	widest := int64(len(q.pattern))
	if q.device.info.GPU {
		widest = 4
	}
	width := uintptr(1) << bits.TrailingZeros64(uint64(dst.Off|bytes|widest))
	for i := range width {
		q.pattern[i] = value
	}
	for done := int64(0); done < bytes; done += maxFillBytes {
		err := q.start("clEnqueueFillBuffer", cl.fill.Call(q.handle, dst.Base, uintptr(unsafe.Pointer(&q.pattern)), width,
			uintptr(dst.Off+done), uintptr(min(bytes-done, maxFillBytes)), 0, 0, 0))
		if err != nil {
			return err
		}
	}
	return nil
}

// Upload writes from a copy, as a blocking write would wait for the whole queue.
func (q *queue) Upload(dst driver.Pointer, src []byte) error {
	for len(q.uploads) >= maxUploads || len(q.uploads) > 0 && q.uploads[0].done.Poll(false) {
		if err := q.retireUpload(); err != nil {
			return err
		}
	}
	u := upload{bytes.Clone(src), &event{device: q.device}}
	result := cl.write.Call(q.handle, dst.Base, 0, uintptr(dst.Off), uintptr(len(src)), uintptr(unsafe.Pointer(&u.data[0])),
		0, 0, uintptr(unsafe.Pointer(&u.done.handle)))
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
	return q.device.transfer(cl.read, "clEnqueueReadBuffer", q.handle, src, dst)
}

func (q *queue) After(other driver.Queue) error {
	e, err := other.(*queue).mark()
	if err != nil {
		return err
	}
	defer e.release()
	return q.start("clEnqueueBarrierWithWaitList", cl.barrier.Call(q.handle, 1, uintptr(unsafe.Pointer(&e.handle)), 0))
}

// mark touches no state of q, so it may run beside the other methods.
func (q *queue) mark() (*event, error) {
	e := &event{device: q.device}
	if err := q.start("clEnqueueMarkerWithWaitList", cl.marker.Call(q.handle, 0, 0, uintptr(unsafe.Pointer(&e.handle)))); err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

func (q *queue) Mark() (driver.Fence, error) {
	e, err := q.mark()
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (q *queue) Stamp() (driver.Stamp, error) {
	e, err := q.mark()
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (q *queue) Close() error {
	var err error
	for len(q.uploads) > 0 {
		err = cmp.Or(err, q.retireUpload())
	}
	return cmp.Or(err, q.device.check("clReleaseCommandQueue", status(cl.releaseQueue.Fast(q.handle))))
}
