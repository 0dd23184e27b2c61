package conformance

import (
	"errors"
	"fmt"
	"math"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	kf "github.com/kernflow/kernflow"
)

// A verdict ends a check early. It travels as a panic.
type verdict struct {
	message string
	skipped bool
}

func failf(format string, args ...any) {
	panic(&verdict{message: callers() + fmt.Sprintf(format, args...)})
}

func skip(reason string) { panic(&verdict{message: reason, skipped: true}) }

// callers lists the lines of the checks that led here, outermost first.
func callers() string {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	var trail string
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		dir, file := path.Split(frame.File)
		harness := file == "assert.go" || file == "rig.go" || file == "conformance.go"
		if strings.HasSuffix(dir, "/conformance/") && !harness {
			trail = fmt.Sprintf("%s:%d: %s", file, frame.Line, trail)
		}
	}
	return trail
}

// catch returns how fn ended, or nil if it passed.
func catch(fn func()) (v *verdict) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case *verdict:
			v = p
		default:
			v = &verdict{message: fmt.Sprintf("panic: %v\n%s", p, debug.Stack())}
		}
	}()
	fn()
	return nil
}

// part runs one part of a check. Its failure is reported under name, and the
// check goes on.
func (r *rig) part(name string, fn func()) {
	if v := catch(fn); v != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failures = append(r.failures, name+": "+v.message)
	}
}

// together runs fn on n goroutines at once, and waits for them.
func (r *rig) together(n int, fn func(id int)) {
	var wg sync.WaitGroup
	for id := range n {
		wg.Go(func() { r.part(fmt.Sprint("goroutine ", id), func() { fn(id) }) })
	}
	wg.Wait()
}

func ok(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func expect(condition bool, format string, args ...any) {
	if !condition {
		failf(format, args...)
	}
}

func same[T comparable](what string, got, want T) {
	expect(got == want, "%s is %v, want %v", what, got, want)
}

func equal[T comparable](got, want []T) {
	same("the length", len(got), len(want))
	for i := range want {
		if got[i] != want[i] {
			failf("element %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
}

func near(what string, got, want, tolerance float64) {
	expect(math.Abs(got-want) <= tolerance*math.Abs(want),
		"%s is %v, want %v to within %g of it", what, got, want, tolerance)
}

func is(err, want error) {
	expect(errors.Is(err, want), "the error is %v, want %v", err, want)
}

func errorAs[E error](err error) E {
	e, found := errors.AsType[E](err)
	expect(found, "the error is %v, want a %T", err, e)
	return e
}

// mentions expects an error whose text holds each of the words.
func mentions(err error, words ...string) {
	expect(err != nil, "no error, want one that mentions %q", words)
	for _, word := range words {
		expect(strings.Contains(err.Error(), word), "the error does not mention %q: %v", word, err)
	}
}

// blames expects an ArgumentError for kernel and, unless it is empty, for param.
func blames(err error, kernel, param string) {
	e := errorAs[*kf.ArgumentError](err)
	expect(strings.HasSuffix(e.Kernel, kernel), "the error does not blame kernel %s: %v", kernel, err)
	expect(param == "" || e.Param == param, "the error does not blame parameter %s: %v", param, err)
}

func panics(fn func()) (did bool) {
	defer func() { did = recover() != nil }()
	fn()
	return false
}
