package opencl

import (
	"runtime"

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

func (d *device) newStage() (stage, error) {
	pinned, free, err := d.AllocHost(stageBytes)
	if err != nil {
		return stage{}, err
	}
	queue, err := d.createQueue()
	if err != nil {
		free()
		return stage{}, err
	}
	return stage{pinned, queue, func() { cl.releaseQueue.Fast(queue); free() }}, nil
}

// move makes a bulk transfer.
func (d *device) move(p driver.Pointer, host []byte, upload bool) error {
	if !d.info.GPU || len(host) < minStagedBytes || d.pinned.Hold(host) {
		return d.moveDirectly(d.bulk, p, host, upload)
	}
	var g errgroup.Group
	g.SetLimit(min(maxStagers, runtime.GOMAXPROCS(0)))
	for off := 0; off < len(host); off += stageBytes {
		g.Go(func() error {
			return d.moveStaged(driver.Pointer{Base: p.Base, Off: p.Off + int64(off)}, host[off:min(off+stageBytes, len(host))], upload)
		})
	}
	return g.Wait()
}

func (d *device) moveStaged(p driver.Pointer, chunk []byte, upload bool) error {
	s, err := d.stages.Get()
	if err != nil {
		return err
	}
	defer d.stages.Put(s)
	if upload {
		copy(s.pinned, chunk)
	}
	if err = d.moveDirectly(s.queue, p, s.pinned[:len(chunk)], upload); err == nil && !upload {
		copy(chunk, s.pinned)
	}
	return err
}

func (d *device) moveDirectly(queue uintptr, p driver.Pointer, host []byte, upload bool) error {
	if !upload {
		return d.transfer(cl.read, "clEnqueueReadBuffer", queue, p, host)
	}
	if err := d.transfer(cl.write, "clEnqueueWriteBuffer", queue, p, host); err != nil {
		return err
	}
	// A blocking write promises only that host is free again.
	return d.checkWait("clFinish", status(cl.finish.Fast(queue)))
}
