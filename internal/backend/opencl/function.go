package opencl

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

type function struct {
	module *module
	kernel uintptr
	sig    op.Signature
	facts  kernelFacts
	// required is the block that the source insists on, if it does.
	required    [3]uint64
	maxThreads  int
	staticLocal int64

	// A kernel object holds its arguments, so one launch at a time uses it and
	// the fields below. The driver is given their addresses.
	mu sync.Mutex
	// args holds what each argument was last set to. It is stale once the context's
	// count of releases differs from this one, since a freed handle may come back.
	args          [][]byte
	releases      uint64
	global, local [3]uint64
	// views holds the sub-buffers that only the present launch uses.
	views   []uintptr
	wrapper *function
}

func newFunction(m *module, kernel uintptr, sig *op.Signature) *function {
	c := m.ctx
	f := &function{
		module: m, kernel: kernel, sig: *sig, facts: m.facts[sig.Symbol],
		required:    value[[3]uint64](ask(cl.GetKernelWorkGroupInfo, kernel, c.id, kernelCompileWorkGroupSize)),
		maxThreads:  value[int](ask(cl.GetKernelWorkGroupInfo, kernel, c.id, kernelWorkGroupSize)),
		staticLocal: value[int64](ask(cl.GetKernelWorkGroupInfo, kernel, c.id, kernelLocalMemSize)),
		args:        make([][]byte, 2*len(sig.Params)),
	}
	switch {
	case f.required[0] != 0:
		f.maxThreads = int(f.required[0] * f.required[1] * f.required[2])
	case c.nvidia && !sig.Generated:
		// NVIDIA's driver says 256 for every kernel, but runs whatever fits.
		f.maxThreads = c.info.MaxThreads
	}
	return f
}

func (f *function) MaxThreads() int { return f.maxThreads }

func (q *queue) Launch(l *driver.Launch) error {
	f := l.Function.(*function)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkLaunch(l); err != nil {
		return err
	}
	if f.sig.Generated || !needsOffsets(l.Memory, q.ctx.align) {
		return f.enqueue(q, l)
	}
	if f.wrapper == nil {
		if err := f.buildWrapper(); err != nil {
			return err
		}
	}
	return f.wrapper.enqueue(q, l)
}

// checkLaunch refuses what drivers report obscurely, or abort on.
func (f *function) checkLaunch(l *driver.Launch) error {
	if f.facts.Unsupported != "" {
		return fmt.Errorf("%w: kernel %s: %s", op.ErrUnsupported, f.sig.Name, f.facts.Unsupported)
	}
	if l.SharedBytes != 0 {
		return fmt.Errorf("%w: kernel %s: OpenCL has no dynamic shared memory; give it a local parameter",
			op.ErrUnsupported, f.sig.Name)
	}
	threads := [3]uint64{uint64(l.Threads[0]), uint64(l.Threads[1]), uint64(l.Threads[2])}
	if f.required[0] != 0 && threads != f.required {
		want := fmt.Sprint("its reqd_work_group_size, ", f.required)
		return &op.ArgumentError{Kernel: f.sig.Name, Want: want, Got: fmt.Sprint(threads)}
	}
	local, most := f.staticLocal, int64(f.module.ctx.info.MaxSharedBytes)
	for i := range f.sig.Params {
		if p := &f.sig.Params[i]; p.Kind == op.LocalParam {
			local += localBytes(l, p)
		}
	}
	if local > most {
		want := fmt.Sprintf("at most %d bytes of local memory", most)
		return &op.ArgumentError{Kernel: f.sig.Name, Want: want, Got: fmt.Sprint(local)}
	}
	return nil
}

// localBytes is at least 1, as OpenCL takes no less.
func localBytes(l *driver.Launch, p *op.Param) int64 {
	return max(1, int64(binary.NativeEndian.Uint64(l.Params[p.Offset:])))
}

func (f *function) enqueue(q *queue, l *driver.Launch) error {
	defer f.releaseViews()
	if err := f.setArgs(l); err != nil {
		return err
	}
	axes := 1
	for axis := range 3 {
		f.local[axis] = uint64(l.Threads[axis])
		f.global[axis] = f.local[axis] * uint64(l.Blocks[axis])
		if f.global[axis] > 1 {
			axes = axis + 1
		}
	}
	result := cl.EnqueueNDRangeKernel.Fast(q.handle, f.kernel, uintptr(axes), 0,
		uintptr(unsafe.Pointer(&f.global)), uintptr(unsafe.Pointer(&f.local)), 0, 0, 0)
	if status(result) != success {
		return q.ctx.check(fmt.Sprintf("launch %s in blocks of %v", f.sig.Name, l.Threads), status(result))
	}
	return q.start("clEnqueueNDRangeKernel", result)
}

func (f *function) releaseViews() {
	for _, view := range f.views {
		f.module.ctx.releaseMem(view)
	}
	f.views = f.views[:0]
}

func (f *function) setArgs(l *driver.Launch) error {
	if releases := f.module.ctx.releases.Load(); releases != f.releases {
		f.releases = releases
		for i := range f.args {
			f.args[i] = f.args[i][:0]
		}
	}
	arg, memory := 0, l.Memory
	for i := range f.sig.Params {
		var s status
		p := &f.sig.Params[i]
		switch p.Kind {
		case op.PointerParam:
			at, err := f.locate(i, &memory[0])
			if err != nil {
				return err
			}
			memory = memory[1:]
			s = f.setWord(arg, uint64(at.Base))
			if f.sig.Generated && s == success {
				arg++
				s = f.setWord(arg, uint64(at.Off))
			}
		case op.LocalParam:
			s = status(cl.SetKernelArg.Fast(f.kernel, uintptr(arg), uintptr(localBytes(l, p)), 0))
		default:
			s = f.set(arg, l.Params[p.Offset:][:p.Type.Size])
		}
		if s != success {
			return f.module.ctx.check(fmt.Sprintf("set parameter %d (%s) of %s", i, p.Name, f.sig.Name), s)
		}
		arg++
	}
	return nil
}

// locate returns the memory object for parameter i, and the offset that the
// kernel has to add. Constant memory is small, so that gets no more than it needs.
func (f *function) locate(i int, m *driver.Memory) (driver.Pointer, error) {
	whole := f.sig.Generated || m.Off == 0
	if m.Len == 0 && !f.sig.Generated {
		return driver.Pointer{}, nil
	}
	needsView := m.Len != 0 && (!whole || slices.Contains(f.facts.Constant, i))
	if !needsView {
		return m.Pointer, nil
	}
	c := f.module.ctx
	rest := m.Off % c.align
	view, kept, err := c.view(m.Base, region{m.Off - rest, m.Len + rest})
	if err == nil && !kept {
		f.views = append(f.views, view)
	}
	return driver.Pointer{Base: view, Off: rest}, err
}

func (f *function) setWord(arg int, word uint64) status {
	var b [8]byte
	binary.NativeEndian.PutUint64(b[:], word)
	return f.set(arg, b[:])
}

// set skips an argument that has its value already.
func (f *function) set(arg int, value []byte) status {
	if bytes.Equal(f.args[arg], value) {
		return success
	}
	f.args[arg] = append(f.args[arg][:0], value...)
	s := status(cl.SetKernelArg.Fast(f.kernel, uintptr(arg), uintptr(len(value)),
		uintptr(unsafe.Pointer(&f.args[arg][0]))))
	if s != success {
		f.args[arg] = nil
	}
	return s
}
