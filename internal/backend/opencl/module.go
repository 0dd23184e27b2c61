package opencl

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

type module struct {
	device  *device
	program uintptr
	source  *op.Program
	facts   map[string]kernelFacts

	mu        sync.Mutex
	functions []*function
}

func (d *device) Load(b *toolchain.Binary) (driver.Module, error) {
	m, err := d.load(b.Code)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) load(encoded []byte) (*module, error) {
	c, err := decode(encoded)
	if err != nil {
		return nil, err
	}
	m := &module{device: d, program: d.fresh.take(encoded), source: c.Program, facts: c.Kernels}
	if m.program == 0 && len(c.Binary) > 0 {
		m.program, err = d.fromBinary(c.Binary)
	}
	return m, err
}

func (m *module) Function(sig *op.Signature) (driver.Function, error) {
	f, err := m.function(sig)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (m *module) function(sig *op.Signature) (*function, error) {
	kernel, err := m.device.createKernel(m.program, sig.Symbol)
	if err != nil {
		return nil, err
	}
	f := newFunction(m, kernel, sig)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.functions = append(m.functions, f)
	return f, nil
}

func (d *device) createKernel(program uintptr, name string) (uintptr, error) {
	var s status
	kernel := cl.createKernel.Call(program, uintptr(unsafe.Pointer(dl.CString(name))), uintptr(unsafe.Pointer(&s)))
	return kernel, d.check("clCreateKernel of "+name, s)
}

func (*module) Global(symbol string) (uintptr, error) {
	return 0, fmt.Errorf("%w: variable %s: the host cannot reach an OpenCL program's variables; pass a constant pointer",
		op.ErrUnsupported, symbol)
}

func (m *module) Close() {
	for _, f := range m.functions {
		f.release()
	}
	releaseProgram(m.program)
}
