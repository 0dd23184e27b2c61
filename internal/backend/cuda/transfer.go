package cuda

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// The link moves only pinned memory, and is several times as fast as one core
// fills it. So several workers share out the chunks of a transfer. Each has a
// stage of two pinned slots, and copies one while the other is on the link.
const (
	minChunk = 256 << 10
	maxChunk = 2 << 20
	// workerBytes is the least that repays waking a worker.
	workerBytes = 1 << 20
	maxWorkers  = 12
	// maxStages leaves room for small transfers beside a large one.
	maxStages = maxWorkers + 4
)

func (d *device) Write(dst driver.Pointer, src []byte) error {
	return d.move(&transfer{host: src, device: address(dst), upload: true})
}

func (d *device) Read(dst []byte, src driver.Pointer) error {
	return d.move(&transfer{host: dst, device: address(src)})
}

func (d *device) CopyFrom(dst driver.Pointer, peer driver.Context, src driver.Pointer, bytes int64) (bool, error) {
	p, ok := peer.(*device)
	if !ok || p.gpu != d.gpu && !d.reach(p) {
		return false, nil
	}
	return true, d.aside(func(stream uintptr) error {
		if p.gpu == d.gpu {
			return check("copying", d.call(cu.copyDtoD, address(dst), address(src), uintptr(bytes), stream))
		}
		return check("copying between GPUs",
			d.call(cu.copyPeer, address(dst), d.handle, address(src), p.handle, uintptr(bytes), stream))
	})
}

// reach gives d direct access to the memory of another GPU, if it can have it.
func (d *device) reach(peer *device) bool {
	var can int32
	if cu.deviceCanAccessPeer.Call(uintptr(unsafe.Pointer(&can)), d.gpu, peer.gpu); can == 0 {
		return false
	}
	r := result(d.call(cu.ctxEnablePeer, peer.handle, 0))
	return r == success || r == peerAlreadyEnabled
}

// aside lets submit put work on an idle stream, and waits for it.
func (d *device) aside(submit func(stream uintptr) error) error {
	stream, err := d.streams.Get()
	if err != nil {
		return err
	}
	defer d.streams.Put(stream)
	if err := submit(stream); err != nil {
		return err
	}
	return d.finish(stream)
}

type transfer struct {
	host   []byte
	device uintptr
	upload bool

	stream uintptr
	chunk  int
	// claimed is the offset of the first chunk that no worker has taken.
	claimed atomic.Int64
}

func (d *device) move(t *transfer) error {
	if len(t.host) == 0 {
		return nil
	}
	stream, err := d.streams.Get()
	if err != nil {
		return err
	}
	defer d.streams.Put(stream)
	t.stream = stream
	if !hostBuffers.Hold(t.host) {
		return d.moveStaged(t)
	}
	if err := d.do(func() error { return t.send(t.host, 0) }); err != nil {
		return err
	}
	return d.finish(stream)
}

func (d *device) moveStaged(t *transfer) error {
	workers := d.hire(min(len(t.host)/workerBytes, maxWorkers, runtime.GOMAXPROCS(0)))
	// Four chunks each let a worker's copying overlap the link's.
	t.chunk = min(max(len(t.host)/(4*workers)&^(minChunk-1), minChunk), maxChunk)
	errs := make([]error, workers)
	var wg sync.WaitGroup
	for i := 1; i < workers; i++ {
		wg.Go(func() { errs[i] = d.work(t) })
	}
	errs[0] = d.work(t)
	wg.Wait()
	return cmp.Or(errs...)
}

// hire waits for the right to one stage, and takes up to want if they are free.
func (d *device) hire(want int) int {
	d.stagers <- struct{}{}
	for n := 1; n < want; n++ {
		select {
		case d.stagers <- struct{}{}:
		default:
			return n
		}
	}
	return max(want, 1)
}

// work moves chunks until none is left, and gives up one right to a stage.
func (d *device) work(t *transfer) error {
	defer func() { <-d.stagers }()
	s, err := d.stages.Get()
	if err != nil {
		return err
	}
	if err := d.do(func() error { return t.pump(s) }); err != nil {
		// A slot may still be on the link.
		_ = d.finish(t.stream)
		d.destroyStage(s)
		return err
	}
	d.stages.Put(s)
	return nil
}

func (t *transfer) pump(s *stage) error {
	for turn := 0; ; turn ^= 1 {
		if err := t.land(&s.slots[turn]); err != nil {
			return err
		}
		off := int(t.claimed.Add(int64(t.chunk))) - t.chunk
		if off >= len(t.host) {
			return t.land(&s.slots[turn^1])
		}
		if err := t.start(&s.slots[turn], off); err != nil {
			return err
		}
	}
}

// start puts the chunk at off on the link.
func (t *transfer) start(s *slot, off int) error {
	s.chunk = t.host[off:min(off+t.chunk, len(t.host))]
	if t.upload {
		copy(s.pinned, s.chunk)
	}
	if err := t.send(s.pinned[:len(s.chunk)], off); err != nil {
		return err
	}
	return check("recording an event", cu.eventRecord.Fast(s.event, t.stream))
}

// land waits for the slot's chunk, if it has one, and so frees the slot.
func (t *transfer) land(s *slot) error {
	if s.chunk == nil {
		return nil
	}
	if err := check("waiting for a transfer", cu.eventSynchronize.Fast(s.event)); err != nil {
		return err
	}
	if !t.upload {
		copy(s.chunk, s.pinned)
	}
	s.chunk = nil
	return nil
}

func (t *transfer) send(pinned []byte, off int) error {
	host, device, size := hostAddress(pinned), t.device+uintptr(off), uintptr(len(pinned))
	if t.upload {
		return check("uploading", cu.copyHtoD.Fast(device, host, size, t.stream))
	}
	return check("downloading", cu.copyDtoH.Fast(host, device, size, t.stream))
}

type stage struct {
	pinned []byte
	slots  [2]slot
}

type slot struct {
	pinned []byte
	event  uintptr
	// chunk is the part of the Go slice that is on its way through pinned.
	chunk []byte
}

func (c *context) newStage() (*stage, error) {
	pinned, err := c.allocPinned(2 * maxChunk)
	if err != nil {
		return nil, err
	}
	s := &stage{pinned: pinned}
	for i := range s.slots {
		s.slots[i].pinned = pinned[i*maxChunk:][:maxChunk]
		if s.slots[i].event, err = c.newEvent(eventDisableTiming); err != nil {
			c.destroyStage(s)
			return nil, err
		}
	}
	return s, nil
}

func (c *context) destroyStage(s *stage) {
	for _, slot := range s.slots {
		if slot.event != 0 {
			c.destroyEvent(slot.event)
		}
	}
	c.freePinned(s.pinned)
}
