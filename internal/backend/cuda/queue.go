package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// smallBytes is the most that the driver copies from pageable memory without
// waiting for the stream.
const smallBytes = 64 << 10

type queue struct {
	device    *device
	stream    uintptr
	config    launchConfig
	arguments argumentList
	// outgoing is pageable, so the driver has read it when a copy returns. A
	// caller's slice may be pinned, and would then be read later.
	outgoing []byte
}

var _ driver.GraphQueue = (*queue)(nil)

func (d *device) NewQueue() (driver.Queue, error) {
	stream, err := d.newStream()
	if err != nil {
		return nil, err
	}
	return &queue{device: d, stream: stream}, nil
}

func (q *queue) Launch(l *driver.Launch) error {
	f := l.Function.(*function)
	if err := f.allowShared(l.SharedBytes); err != nil {
		return err
	}
	q.config = launchConfig{blocks: l.Blocks, threads: l.Threads, sharedBytes: l.SharedBytes, stream: q.stream}
	// Besides the overlap, the driver takes a sixth less time over such a launch.
	if f.early {
		q.config.attributes, q.config.attributeCount = &startEarly, 1
	}
	r := q.device.hot(&q.device.launchesBind, cu.launchKernel, uintptr(unsafe.Pointer(&q.config)), f.handle, q.arguments.point(f, l.Params), 0)
	q.arguments.params = nil
	return checkLaunch(l, r)
}

func checkLaunch(l *driver.Launch, r uintptr) error {
	if result(r) == success {
		return nil
	}
	return check(fmt.Sprintf("launching %s on %v blocks of %v threads", l.Function.(*function).name, l.Blocks, l.Threads), r)
}

func (q *queue) Copy(dst, src driver.Pointer, bytes int64) error {
	return check("copying", q.device.call(cu.copyDtoD, address(dst), address(src), uintptr(bytes), q.stream))
}

func (q *queue) Set(dst driver.Pointer, value byte, bytes int64) error {
	return check("filling", q.device.call(cu.memset, address(dst), uintptr(value), uintptr(bytes), q.stream))
}

func (q *queue) Upload(dst driver.Pointer, src []byte) error {
	for part := range slices.Chunk(src, smallBytes) {
		q.outgoing = append(q.outgoing[:0], part...)
		r := q.device.call(cu.copyHtoD, address(dst), hostAddress(q.outgoing), uintptr(len(part)), q.stream)
		if err := check("uploading", r); err != nil {
			return err
		}
		dst.Off += int64(len(part))
	}
	return nil
}

// Download goes through pinned memory, as a copy to pageable memory would spin
// inside the driver for as long as the stream is busy.
func (q *queue) Download(dst []byte, src driver.Pointer) error {
	d := q.device
	landing, err := d.landings.Get()
	if err != nil {
		return err
	}
	defer d.landings.Put(landing)
	for part := range slices.Chunk(dst, smallBytes) {
		r := d.call(cu.copyDtoH, hostAddress(landing), address(src), uintptr(len(part)), q.stream)
		if err := check("downloading", r); err != nil {
			return err
		}
		if err := d.finish(q.stream); err != nil {
			return err
		}
		src.Off += int64(copy(part, landing))
	}
	return nil
}

func (q *queue) After(other driver.Queue) error {
	o := other.(*queue)
	f, err := o.device.mark(o.stream)
	if err != nil {
		return err
	}
	// The wait holds on to this recording, so the event is free to be used again.
	defer o.device.fences.Put(f)
	return check("ordering two streams", q.device.call(cu.streamWaitEvent, q.stream, f.event, 0))
}

func (q *queue) Mark() (driver.Fence, error) {
	f, err := q.device.mark(q.stream)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Idle is sooner than an event, which is one more command for the GPU to reach. What
// kernels print needs a fence to be flushed.
func (q *queue) Idle() bool {
	const polls = 48
	for i := 0; i < polls && !q.device.prints.Load(); i++ {
		if r := result(q.device.hot(&q.device.queriesBind, cu.streamQuery, q.stream)); r != notReady {
			return r == success
		}
	}
	return false
}

func (*queue) Swappable(f driver.Function) bool { return f.(*function).swappable }

func (q *queue) Native(fn func(stream uintptr) error) error {
	return q.device.do(func() error { return fn(q.stream) })
}

func (q *queue) Close() error {
	return check("closing a stream", q.device.call(cu.streamDestroy, q.stream))
}
