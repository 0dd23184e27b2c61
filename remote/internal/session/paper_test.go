package session

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// paper is a back end that compiles and runs nothing, so that any input can be
// taken all the way to a driver. It panics if it is given memory that is not there.
type paper struct {
	mu       sync.Mutex
	blocks   map[uintptr]int64
	last     uintptr
	launches int
	// gate, if set, holds up each launch.
	gate chan struct{}
}

func (*paper) Devices() ([]op.DeviceInfo, error) { return nil, nil }

func (p *paper) Open(int, driver.BuildFunc) (driver.Context, error) {
	p.blocks = map[uintptr]int64{}
	return paperDevice{p}, nil
}

func (p *paper) touch(at driver.Pointer, bytes int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size, ok := p.blocks[at.Base]; bytes != 0 && (!ok || at.Off < 0 || bytes < 0 || bytes > size-at.Off) {
		panic(fmt.Sprintf("%d bytes at %+v are not allocated", bytes, at))
	}
	return nil
}

type paperDevice struct{ *paper }

func (paperDevice) Info() op.DeviceInfo {
	return op.DeviceInfo{Spec: "paper", GPU: true, Memory: 1 << 30, MaxThreads: 256, MaxSharedBytes: 1 << 15, MaxParamBytes: 1024}
}

func (d paperDevice) Alloc(bytes int64) (uintptr, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last++
	d.blocks[d.last] = bytes
	return d.last, nil
}

func (d paperDevice) Free(base uintptr, _ int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.blocks, base)
}

func (paperDevice) AllocHost(bytes int64) ([]byte, func(), error) {
	return make([]byte, bytes), func() {}, nil
}

func (paperDevice) CopyFrom(driver.Pointer, driver.Context, driver.Pointer, int64) (bool, error) {
	return false, nil
}

func (paperDevice) Traits() driver.Traits                         { return driver.Traits{Language: op.OpenCL} }
func (paperDevice) Compiler() (toolchain.Compiler, error)         { return paperCode{}, nil }
func (paperDevice) Load(*toolchain.Binary) (driver.Module, error) { return paperCode{}, nil }
func (d paperDevice) Write(dst driver.Pointer, src []byte) error {
	return d.touch(dst, int64(len(src)))
}
func (d paperDevice) Read(dst []byte, src driver.Pointer) error { return d.touch(src, int64(len(dst))) }
func (d paperDevice) NewQueue() (driver.Queue, error)           { return paperQueue{d}, nil }
func (paperDevice) Close() error                                { return nil }

// paperCode finds one kernel in every program.
type paperCode struct{}

func (paperCode) Compile(p *op.Program, kernels []string) (*toolchain.Binary, error) {
	for _, name := range kernels {
		if !p.Generated && name != "scale" {
			return nil, &op.CompileError{Log: "no such kernel"}
		}
	}
	return &toolchain.Binary{Kernels: []op.Signature{{Name: "scale", ParamBytes: 24, Params: []op.Param{
		{Kind: op.PointerParam, Type: op.Int32}, {Kind: op.ScalarParam, Type: op.Float32, Offset: 8}, {Kind: op.LocalParam, Offset: 16},
	}}}}, nil
}

func (paperCode) Identity() toolchain.Identity                      { return toolchain.Identity{} }
func (c paperCode) Function(*op.Signature) (driver.Function, error) { return c, nil }
func (paperCode) Global(string) (uintptr, error)                    { return 0, errors.ErrUnsupported }
func (paperCode) MaxThreads() int                                   { return 256 }
func (paperCode) Close()                                            {}

type paperQueue struct{ paperDevice }

func (q paperQueue) Launch(l *driver.Launch) error {
	if q.gate != nil {
		<-q.gate
	}
	for _, m := range l.Memory {
		_ = q.touch(m.Pointer, m.Len)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.launches++; q.launches > 1000 {
		return errors.New("a loop is too long for a test")
	}
	return nil
}

func (q paperQueue) Copy(dst, src driver.Pointer, bytes int64) error {
	return errors.Join(q.touch(dst, bytes), q.touch(src, bytes))
}

func (q paperQueue) Set(dst driver.Pointer, _ byte, bytes int64) error { return q.touch(dst, bytes) }
func (q paperQueue) Upload(dst driver.Pointer, src []byte) error       { return q.Write(dst, src) }
func (q paperQueue) Download(dst []byte, src driver.Pointer) error     { return q.Read(dst, src) }
func (paperQueue) After(driver.Queue) error                            { return nil }
func (paperQueue) Mark() (driver.Fence, error)                         { return paperMoment{}, nil }
func (paperQueue) Stamp() (driver.Stamp, error)                        { return paperMoment{}, nil }

type paperMoment struct{}

func (paperMoment) Poll(bool) bool           { return true }
func (paperMoment) Wait() error              { return nil }
func (paperMoment) Time() (time.Time, error) { return time.Now(), nil }
