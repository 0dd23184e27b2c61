package opencl

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/op"
)

// codeFormat is part of the compiler's identity. It changes with type code.
const codeFormat = "format 1"

// code is the content of a compile.Binary's Code.
type code struct {
	// Binary is the driver's. It is empty for a program with no kernel.
	Binary []byte
	// Program is the user's, for making wrappers. It is nil if generated.
	Program *op.Program
	Kernels map[string]kernelFacts
}

// kernelFacts is what launches need to know beyond an op.Signature.
type kernelFacts struct {
	// Constant lists the parameters that point to constant memory.
	Constant []int
	// Unsupported, unless empty, says why the kernel cannot be launched.
	Unsupported string
}

func (c *code) encode() ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(c)
	return b.Bytes(), err
}

func decode(b []byte) (*code, error) {
	c := new(code)
	if err := gob.NewDecoder(bytes.NewReader(b)).Decode(c); err != nil {
		return nil, fmt.Errorf("kernflow: not a compiled OpenCL program: %w", err)
	}
	return c, nil
}

// fromSource returns a program, which the caller releases, even if its build fails.
func (d *device) fromSource(text, options string) (program uintptr, s status) {
	source := dl.CString(text)
	program = cl.createFromSource.Call(d.context, 1, uintptr(unsafe.Pointer(&source)), 0, uintptr(unsafe.Pointer(&s)))
	if s != success {
		return 0, s
	}
	return program, d.buildProgram(program, options)
}

func (d *device) fromBinary(binary []byte) (uintptr, error) {
	var s status
	start, size := unsafe.SliceData(binary), len(binary)
	program := cl.createFromBinary.Call(d.context, 1, uintptr(unsafe.Pointer(&d.id)), uintptr(unsafe.Pointer(&size)),
		uintptr(unsafe.Pointer(&start)), 0, uintptr(unsafe.Pointer(&s)))
	if s == success {
		s = d.buildProgram(program, "")
	}
	if s != success {
		releaseProgram(program)
		return 0, d.check("load a binary", s)
	}
	return program, nil
}

func (d *device) buildProgram(program uintptr, options string) (s status) {
	dl.KeepSignals(func() {
		s = status(cl.buildProgram.Call(program, 1, uintptr(unsafe.Pointer(&d.id)), uintptr(unsafe.Pointer(dl.CString(options))), 0, 0))
	})
	return s
}

func (d *device) binaryOf(program uintptr) (binary []byte, err error) {
	var s status
	// PoCL generates its machine code here.
	dl.KeepSignals(func() {
		var size int
		if size, s = answer[int](ask(cl.getProgramInfo, program, programBinarySizes)); s == success && size > 0 {
			binary = make([]byte, size)
			start := &binary[0]
			s = status(cl.getProgramInfo.Call(program, programBinaries, unsafe.Sizeof(start), uintptr(unsafe.Pointer(&start)), 0))
		}
	})
	return binary, d.check("clGetProgramInfo", s)
}

func releaseProgram(program uintptr) {
	if program != 0 {
		cl.releaseProgram.Fast(program)
	}
}

// freshPrograms hands what Compile has built to the Load that follows it, which
// would otherwise build it again.
type freshPrograms struct {
	mu   sync.Mutex
	list []freshProgram
}

type freshProgram struct {
	code    op.Key
	program uintptr
}

func (f *freshPrograms) put(code []byte, program uintptr) {
	const most = 32
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.list = append(f.list, freshProgram{sha256.Sum256(code), program}); len(f.list) > most {
		releaseProgram(f.list[0].program)
		f.list = f.list[1:]
	}
}

// take returns 0 if code is not fresh.
func (f *freshPrograms) take(code []byte) uintptr {
	key := sha256.Sum256(code)
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, p := range f.list {
		if p.code == key {
			f.list = slices.Delete(f.list, i, i+1)
			return p.program
		}
	}
	return 0
}

func (f *freshPrograms) releaseAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.list {
		releaseProgram(p.program)
	}
	f.list = nil
}
