package opencl

import (
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/internal/backend/driver"
)

// A GPU's link moves only pinned memory, and a driver fills that on one core. So
// several goroutines each take a chunk of a large transfer through a stage.
const stageBytes, minStagedBytes, maxStagers = 2 << 20, 8 << 20, 8

type stage struct {
	pinned []byte
	// queue is its own, as blocking calls on one queue wait for each other.
	queue uintptr
	free  func()
}

func (c *context) newStage() (stage, error) {
	pinned, free, err := c.AllocHost(stageBytes)
	if err != nil {
		return stage{}, err
	}
	queue, err := c.createQueue()
	if err != nil {
		free()
		return stage{}, err
	}
	return stage{pinned, queue, func() { cl.ReleaseCommandQueue.Fast(queue); free() }}, nil
}

func (c *context) Write(dst driver.Pointer, src []byte) error { return c.move(dst, src, true) }
func (c *context) Read(dst []byte, src driver.Pointer) error  { return c.move(src, dst, false) }

// move makes a bulk transfer.
func (c *context) move(p driver.Pointer, host []byte, upload bool) error {
	if !c.info.GPU || len(host) < minStagedBytes || c.pinned.Contains(host) {
		return c.moveDirectly(c.bulk, p, host, upload)
	}
	var g errgroup.Group
	g.SetLimit(min(maxStagers, runtime.GOMAXPROCS(0)))
	for off := 0; off < len(host); off += stageBytes {
		at := driver.Pointer{Base: p.Base, Off: p.Off + int64(off)}
		chunk := host[off:min(off+stageBytes, len(host))]
		g.Go(func() error { return c.moveStaged(at, chunk, upload) })
	}
	return g.Wait()
}

func (c *context) moveStaged(p driver.Pointer, chunk []byte, upload bool) error {
	s, err := c.stages.Get()
	if err != nil {
		return err
	}
	defer c.stages.Put(s)
	if upload {
		copy(s.pinned, chunk)
	}
	err = c.moveDirectly(s.queue, p, s.pinned[:len(chunk)], upload)
	if err == nil && !upload {
		copy(chunk, s.pinned)
	}
	return err
}

// moveDirectly makes a blocking read or write.
func (c *context) moveDirectly(queue uintptr, p driver.Pointer, host []byte, upload bool) error {
	if len(host) == 0 {
		return nil
	}
	f, call := cl.EnqueueReadBuffer, "clEnqueueReadBuffer"
	if upload {
		f, call = cl.EnqueueWriteBuffer, "clEnqueueWriteBuffer"
	}
	result := f.Call(queue, p.Base, 1, uintptr(p.Off), uintptr(len(host)), uintptr(unsafe.Pointer(&host[0])), 0, 0, 0)
	if err := c.checkWait(call, status(result)); err != nil || !upload {
		return err
	}
	// A blocking write promises only that host is free again.
	return c.checkWait("clFinish", status(cl.Finish.Fast(queue)))
}
