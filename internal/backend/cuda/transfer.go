package cuda

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// The link moves only pinned memory, and is several times as fast as one core
// fills it. So several goroutines share out the chunks of a transfer. Each has a
// stage of two pinned buffers, and copies one while the other is on the link.
const (
	minChunk = 256 << 10
	maxChunk = 2 << 20
	// copierBytes is the least that repays waking a goroutine.
	copierBytes = 1 << 20
	maxCopiers  = 12
	// maxStages leaves room for small transfers beside a large one.
	maxStages = maxCopiers + 4
)

func (c *context) Write(dst driver.Pointer, src []byte) error {
	return c.move(&transfer{host: src, base: dst.Address(), upload: true})
}

func (c *context) Read(dst []byte, src driver.Pointer) error {
	return c.move(&transfer{host: dst, base: src.Address()})
}

func (c *context) CopyFrom(dst driver.Pointer, peer driver.Context, src driver.Pointer, bytes int64) (bool, error) {
	p, ok := peer.(*context)
	reachable := ok && (p.gpu == c.gpu || c.enablePeer(p))
	if !reachable {
		return false, nil
	}
	return true, c.onIdleStream(func(stream uintptr) error {
		if p.gpu == c.gpu {
			return check("copying", c.call(cu.MemcpyDtoDAsync, dst.Address(), src.Address(), uintptr(bytes), stream))
		}
		return check("copying between GPUs",
			c.call(cu.MemcpyPeerAsync, dst.Address(), c.handle, src.Address(), p.handle, uintptr(bytes), stream))
	})
}

// enablePeer gives c direct access to the memory of another GPU, if it can have it.
func (c *context) enablePeer(peer *context) bool {
	var can int32
	cu.DeviceCanAccessPeer.Call(uintptr(unsafe.Pointer(&can)), c.gpu, peer.gpu)
	if can == 0 {
		return false
	}
	r := result(c.call(cu.CtxEnablePeerAccess, peer.handle, 0))
	return r == success || r == peerAlreadyEnabled
}

// onIdleStream lets submit put work on an idle stream, and waits for it.
func (c *context) onIdleStream(submit func(stream uintptr) error) error {
	stream, err := c.streams.Get()
	if err != nil {
		return err
	}
	defer c.streams.Put(stream)
	if err := submit(stream); err != nil {
		return err
	}
	return c.finish(stream)
}

type transfer struct {
	host   []byte
	base   uintptr
	upload bool

	stream uintptr
	chunk  int
	// claimed is the offset of the first chunk that no goroutine has taken.
	claimed atomic.Int64
}

func (c *context) move(t *transfer) error {
	if len(t.host) == 0 {
		return nil
	}
	stream, err := c.streams.Get()
	if err != nil {
		return err
	}
	defer c.streams.Put(stream)
	t.stream = stream
	if !hostBuffers.Contains(t.host) {
		return c.moveStaged(t)
	}
	if err := c.do(func() error { return t.send(t.host, 0) }); err != nil {
		return err
	}
	return c.finish(stream)
}

func (c *context) moveStaged(t *transfer) error {
	copiers := c.reserveStages(min(len(t.host)/copierBytes, maxCopiers, runtime.GOMAXPROCS(0)))
	// Four chunks each let a goroutine's copying overlap the link's.
	quarter := len(t.host) / (4 * copiers)
	t.chunk = min(max(quarter&^(minChunk-1), minChunk), maxChunk)
	var others errgroup.Group
	for range copiers - 1 {
		others.Go(func() error { return c.copyChunks(t) })
	}
	err := c.copyChunks(t)
	return cmp.Or(err, others.Wait())
}

// reserveStages waits for one stage, takes up to want if they are free, and returns the number.
func (c *context) reserveStages(want int) int {
	c.stageTokens <- struct{}{}
	for n := 1; n < want; n++ {
		select {
		case c.stageTokens <- struct{}{}:
		default:
			return n
		}
	}
	return max(want, 1)
}

// copyChunks moves chunks until none is left, and releases one reserved stage.
func (c *context) copyChunks(t *transfer) error {
	defer func() { <-c.stageTokens }()
	s, err := c.stages.Get()
	if err != nil {
		return err
	}
	if err := c.do(func() error { return t.run(s) }); err != nil {
		// A buffer may still be on the link.
		_ = c.finish(t.stream)
		c.destroyStage(s)
		return err
	}
	c.stages.Put(s)
	return nil
}

// run moves chunks through the two buffers of s in turn.
func (t *transfer) run(s *stage) error {
	for turn := 0; ; turn ^= 1 {
		if err := t.complete(&s[turn]); err != nil {
			return err
		}
		off := int(t.claimed.Add(int64(t.chunk))) - t.chunk
		if off >= len(t.host) {
			return t.complete(&s[turn^1])
		}
		if err := t.start(&s[turn], off); err != nil {
			return err
		}
	}
}

// start puts the chunk at off on the link.
func (t *transfer) start(s *stageBuffer, off int) error {
	s.chunk = t.host[off:min(off+t.chunk, len(t.host))]
	if t.upload {
		copy(s.pinned, s.chunk)
	}
	if err := t.send(s.pinned[:len(s.chunk)], off); err != nil {
		return err
	}
	return check("recording an event", cu.EventRecord.Fast(s.event, t.stream))
}

// complete waits for the buffer's chunk, if it has one, and so frees the buffer.
func (t *transfer) complete(s *stageBuffer) error {
	if s.chunk == nil {
		return nil
	}
	if err := check("waiting for a transfer", cu.EventSynchronize.Fast(s.event)); err != nil {
		return err
	}
	if !t.upload {
		copy(s.chunk, s.pinned)
	}
	s.chunk = nil
	return nil
}

func (t *transfer) send(pinned []byte, off int) error {
	host, onGPU, size := hostAddress(pinned), t.base+uintptr(off), uintptr(len(pinned))
	if t.upload {
		return check("uploading", cu.MemcpyHtoDAsync.Fast(onGPU, host, size, t.stream))
	}
	return check("downloading", cu.MemcpyDtoHAsync.Fast(host, onGPU, size, t.stream))
}

// A stage is the two halves of one block of pinned memory.
type stage [2]stageBuffer

type stageBuffer struct {
	pinned []byte
	event  uintptr
	// chunk is the part of the Go slice that is on its way through pinned.
	chunk []byte
}

func (c *primaryContext) newStage() (*stage, error) {
	pinned, err := c.allocPinned(2 * maxChunk)
	if err != nil {
		return nil, err
	}
	s := &stage{{pinned: pinned[:maxChunk]}, {pinned: pinned[maxChunk:]}}
	for i := range s {
		if s[i].event, err = c.newEvent(eventDisableTiming); err != nil {
			c.destroyStage(s)
			return nil, err
		}
	}
	return s, nil
}

func (c *primaryContext) destroyStage(s *stage) {
	for _, b := range s {
		if b.event != 0 {
			c.destroyEvent(b.event)
		}
	}
	c.freePinned(s[0].pinned)
}
