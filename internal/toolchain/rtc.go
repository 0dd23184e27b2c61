package toolchain

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/op"
)

// The results that NVRTC and hiprtc share.
const (
	rtcInvalidOption = 5
	rtcCompilation   = 6
)

// rtc binds NVRTC or hiprtc, whose functions differ only in name.
type rtc struct {
	prefix                                            string
	create, destroy, compile, addName, lowered, cause dl.Func
	log, code, ptx                                    getter
	countArchs, archs                                 dl.Func
}

// getter is a pair of functions that return a size and then that many bytes.
type getter struct{ size, get dl.Func }

// loadRTC loads the libraries in order, and binds the last.
func loadRTC(prefix, code string, libraries ...string) (*rtc, error) {
	var lib *dl.Library
	var err error
	for _, path := range libraries {
		if dl.KeepSignals(func() { lib, err = dl.Open(path) }); err != nil {
			return nil, fmt.Errorf("%w: %s does not load; install it again: %w", op.ErrUnsupported, prefix, err)
		}
	}
	r := &rtc{
		prefix:     prefix,
		ptx:        getter{lib.Lookup(prefix + "GetPTXSize"), lib.Lookup(prefix + "GetPTX")},
		countArchs: lib.Lookup(prefix + "GetNumSupportedArchs"),
		archs:      lib.Lookup(prefix + "GetSupportedArchs"),
	}
	err = lib.Bind(map[string]*dl.Func{
		prefix + "CreateProgram":       &r.create,
		prefix + "DestroyProgram":      &r.destroy,
		prefix + "CompileProgram":      &r.compile,
		prefix + "AddNameExpression":   &r.addName,
		prefix + "GetLoweredName":      &r.lowered,
		prefix + "GetErrorString":      &r.cause,
		prefix + "GetProgramLogSize":   &r.log.size,
		prefix + "GetProgramLog":       &r.log.get,
		prefix + "Get" + code + "Size": &r.code.size,
		prefix + "Get" + code:          &r.code.get,
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %s is too old: %w", op.ErrUnsupported, prefix, err)
	}
	return r, nil
}

// job is the input of one run of a compiler.
type job struct {
	name, source string
	headers      map[string]string
	options      []string
	kernels      []string
	// waits says that withWaits has been through the source.
	waits bool
	// reservedShared is what the binary adds to a kernel's shared memory.
	reservedShared int
}

// output is what one run made. symbols has one entry for each kernel of the job.
type output struct {
	code     []byte
	ptx, log string
	symbols  []string
}

// run returns an *op.CompileError for bad source or a bad option.
func (r *rtc) run(j job) (out output, err error) {
	dl.KeepSignals(func() { out, err = r.runUnguarded(j) })
	return out, err
}

func (r *rtc) runUnguarded(j job) (output, error) {
	names := slices.Sorted(maps.Keys(j.headers))
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = j.headers[name]
	}
	var program uintptr
	if err := r.check(r.create.Call(uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(dl.CString(j.source))), uintptr(unsafe.Pointer(dl.CString(j.name))),
		uintptr(len(names)), uintptr(unsafe.Pointer(dl.CStrings(texts))), uintptr(unsafe.Pointer(dl.CStrings(names))),
	)); err != nil {
		return output{}, err
	}
	defer func() { r.destroy.Call(uintptr(unsafe.Pointer(&program))) }()
	expressions := make([]*byte, len(j.kernels))
	defer runtime.KeepAlive(expressions)
	for i, kernel := range j.kernels {
		expressions[i] = dl.CString("&" + kernel)
		if err := r.check(r.addName.Call(program, uintptr(unsafe.Pointer(expressions[i])))); err != nil {
			return output{}, err
		}
	}
	result := r.compile.Call(program, uintptr(len(j.options)), uintptr(unsafe.Pointer(dl.CStrings(j.options))))
	out := output{log: strings.ReplaceAll(strings.TrimRight(string(r.log.from(program)), "\x00"), nowhere, "")}
	if int32(result) == rtcCompilation || int32(result) == rtcInvalidOption {
		return output{}, compileError(out.log)
	}
	if err := r.check(result); err != nil {
		return output{}, fmt.Errorf("%w\n%s", err, out.log)
	}
	for _, expression := range expressions {
		var symbol uintptr // It stays 0 for what is no kernel.
		r.lowered.Call(program, uintptr(unsafe.Pointer(expression)), uintptr(unsafe.Pointer(&symbol)))
		out.symbols = append(out.symbols, dl.GoString(symbol))
	}
	out.code, out.ptx = r.code.from(program), string(r.ptx.from(program))
	if out.code == nil && len(out.ptx) <= 1 {
		return output{}, fmt.Errorf("%w: with these flags %s makes no code that can be loaded", op.ErrUnsupported, r.prefix)
	}
	return out, nil
}

func (r *rtc) check(result uintptr) error {
	if int32(result) == 0 {
		return nil
	}
	return fmt.Errorf("kernflow: %s failed: %s", r.prefix, dl.GoString(r.cause.Call(result)))
}

// from returns nil if the program has no such result.
func (g getter) from(program uintptr) []byte {
	var size uintptr
	if g.size == 0 || int32(g.size.Call(program, uintptr(unsafe.Pointer(&size)))) != 0 || size == 0 {
		return nil
	}
	data := make([]byte, size+1) // hiprtc does not count a log's last byte.
	if int32(g.get.Call(program, uintptr(unsafe.Pointer(&data[0])))) != 0 {
		return nil
	}
	return data[:size]
}

// supportedArchs returns, in ascending order, the GPUs that NVRTC knows: 90 is sm_90.
func (r *rtc) supportedArchs() []int32 {
	var n int32
	if r.countArchs == 0 || int32(r.countArchs.Call(uintptr(unsafe.Pointer(&n)))) != 0 || n <= 0 {
		return nil
	}
	archs := make([]int32, n)
	r.archs.Call(uintptr(unsafe.Pointer(&archs[0])))
	return archs
}
