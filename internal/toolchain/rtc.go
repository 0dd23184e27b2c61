package toolchain

import (
	"cmp"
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

// rtc binds NVRTC or hiprtc, whose functions differ only in their prefix.
type rtc struct {
	prefix string

	CreateProgram, DestroyProgram, CompileProgram, GetErrorString       dl.Func
	AddNameExpression, GetLoweredName, GetProgramLogSize, GetProgramLog dl.Func
	// Only NVRTC has these.
	GetCUBINSize, GetCUBIN, GetPTXSize, GetPTX dl.Func `optional:"true"`
	GetNumSupportedArchs, GetSupportedArchs    dl.Func `optional:"true"`
	// Only hiprtc has these.
	GetCodeSize, GetCode dl.Func `optional:"true"`
}

// loadRTC loads the libraries in order, and binds the last.
func loadRTC(prefix string, libraries ...string) (*rtc, error) {
	var lib *dl.Library
	var err error
	for _, path := range libraries {
		dl.KeepSignals(func() { lib, err = dl.Open(path) })
		if err != nil {
			return nil, fmt.Errorf("%w: %s does not load; install it again: %w", op.ErrUnsupported, prefix, err)
		}
	}
	r := &rtc{prefix: prefix}
	if err := lib.BindFields(prefix, r); err != nil {
		return nil, fmt.Errorf("%w: %s is too old: %w", op.ErrUnsupported, prefix, err)
	}
	return r, nil
}

// compilation is the input of one run of a compiler.
type compilation struct {
	name, source string
	headers      map[string]string
	options      []string
	kernels      []string
	// waits says that withWaits has been through the source.
	waits bool
	// reservedShared is what the binary adds to a kernel's shared memory.
	reservedShared int
}

// output is what one run made. symbols has one entry for each kernel that was asked for.
type output struct {
	code     []byte
	ptx, log string
	symbols  []string
}

// run returns an *op.CompileError for bad source or a bad option.
func (r *rtc) run(in compilation) (out output, err error) {
	dl.KeepSignals(func() { out, err = r.runUnguarded(in) })
	return out, err
}

func (r *rtc) runUnguarded(in compilation) (output, error) {
	names := slices.Sorted(maps.Keys(in.headers))
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = in.headers[name]
	}
	var program uintptr
	result := r.CreateProgram.Call(uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(dl.CString(in.source))), uintptr(unsafe.Pointer(dl.CString(in.name))),
		uintptr(len(names)), uintptr(unsafe.Pointer(dl.CStrings(texts))), uintptr(unsafe.Pointer(dl.CStrings(names))))
	if err := r.check(result); err != nil {
		return output{}, err
	}
	defer func() { r.DestroyProgram.Call(uintptr(unsafe.Pointer(&program))) }()
	expressions := make([]*byte, len(in.kernels))
	defer runtime.KeepAlive(expressions)
	for i, kernel := range in.kernels {
		expressions[i] = dl.CString("&" + kernel)
		if err := r.check(r.AddNameExpression.Call(program, uintptr(unsafe.Pointer(expressions[i])))); err != nil {
			return output{}, err
		}
	}
	result = r.CompileProgram.Call(program, uintptr(len(in.options)), uintptr(unsafe.Pointer(dl.CStrings(in.options))))
	log := string(fetch(program, r.GetProgramLogSize, r.GetProgramLog))
	out := output{log: strings.ReplaceAll(strings.TrimRight(log, "\x00"), nowhere, "")}
	if int32(result) == rtcCompilation || int32(result) == rtcInvalidOption {
		return output{}, compileError(out.log)
	}
	if err := r.check(result); err != nil {
		return output{}, fmt.Errorf("%w\n%s", err, out.log)
	}
	for _, expression := range expressions {
		var symbol uintptr // It stays 0 for what is no kernel.
		r.GetLoweredName.Call(program, uintptr(unsafe.Pointer(expression)), uintptr(unsafe.Pointer(&symbol)))
		out.symbols = append(out.symbols, dl.GoString(symbol))
	}
	out.code = fetch(program, cmp.Or(r.GetCUBINSize, r.GetCodeSize), cmp.Or(r.GetCUBIN, r.GetCode))
	out.ptx = string(fetch(program, r.GetPTXSize, r.GetPTX))
	if out.code == nil && len(out.ptx) <= 1 {
		return output{}, fmt.Errorf("%w: with these flags %s makes no code that can be loaded",
			op.ErrUnsupported, r.prefix)
	}
	return out, nil
}

func (r *rtc) check(result uintptr) error {
	if int32(result) == 0 {
		return nil
	}
	return fmt.Errorf("kernflow: %s failed: %s", r.prefix, dl.GoString(r.GetErrorString.Call(result)))
}

// fetch asks for the size of a result and then for its bytes. It returns nil if the
// program has no such result.
func fetch(program uintptr, getSize, get dl.Func) []byte {
	var size uintptr
	if getSize == 0 || int32(getSize.Call(program, uintptr(unsafe.Pointer(&size)))) != 0 || size == 0 {
		return nil
	}
	data := make([]byte, size+1) // hiprtc does not count a log's last byte.
	if int32(get.Call(program, uintptr(unsafe.Pointer(&data[0])))) != 0 {
		return nil
	}
	return data[:size]
}

// supportedArchs returns, in ascending order, the GPUs that NVRTC knows: 90 is sm_90.
func (r *rtc) supportedArchs() []int32 {
	var n int32
	if r.GetNumSupportedArchs != 0 {
		r.GetNumSupportedArchs.Call(uintptr(unsafe.Pointer(&n)))
	}
	if n <= 0 {
		return nil
	}
	archs := make([]int32, n)
	r.GetSupportedArchs.Call(uintptr(unsafe.Pointer(&archs[0])))
	return archs
}
