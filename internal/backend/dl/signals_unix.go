//go:build unix

package dl

import (
	"os/signal"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ignoreHandler is SIG_IGN. It and SIG_DFL, 0, are the handlers that are no function.
const ignoreHandler = 1

// Signals from here on are real-time ones, which no compiler or driver touches.
const signalLimit = 32

var (
	sigaction = Func(lookup(purego.RTLD_DEFAULT, "sigaction"))
	// goAction is how Go handles a signal. It always handles this one.
	goAction = actionOf(syscall.SIGURG)
)

// kept is the state that calls of KeepSignals share. Only the first of several
// that overlap saves the handlers: a later one could see foreign ones.
var kept struct {
	sync.Mutex
	calls, lendingFPE int
	saved             [signalLimit]action
	ignored           [signalLimit]bool
	guard             func()
}

// KeepSignals runs foreign code that may replace signal handlers or strip their
// SA_ONSTACK, and then repairs them. Calls may overlap and nest. A signal.Notify
// or signal.Ignore made meanwhile stays in force.
func KeepSignals(foreign func()) { keep(0, foreign) }

// KeepSignalsButFPE is KeepSignals for a library that must handle SIGFPE, as
// PoCL does to let kernels divide by zero. Go itself never relies on that signal.
func KeepSignalsButFPE(foreign func()) { keep(1, foreign) }

// GuardFaults calls install, which puts handlers in front of the present ones
// unless they are there already. They are kept from then on, and install is
// called again after a library may have taken SIGFPE. A process has one guard.
func GuardFaults(install func()) {
	kept.Lock()
	defer kept.Unlock()
	if kept.calls > 0 {
		repair()
	}
	kept.guard = install
	install()
	for _, sig := range []syscall.Signal{
		syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
	} {
		kept.saved[sig] = actionOf(sig)
	}
}

// keep runs foreign. lendFPE is 1 if it may keep SIGFPE, and else 0.
func keep(lendFPE int, foreign func()) {
	kept.Lock()
	if kept.calls == 0 {
		for sig := syscall.Signal(1); sig < signalLimit; sig++ {
			kept.saved[sig], kept.ignored[sig] = actionOf(sig), signal.Ignored(sig)
		}
	}
	kept.calls++
	kept.lendingFPE += lendFPE
	kept.Unlock()

	defer func() {
		kept.Lock()
		defer kept.Unlock()
		repair()
		if lendFPE > 0 {
			adoptFPE()
		}
		kept.calls--
		kept.lendingFPE -= lendFPE
	}()
	foreign()
}

// repair puts back the handlers that foreign code has changed.
func repair() {
	for sig := syscall.Signal(1); sig < signalLimit; sig++ {
		if sig == syscall.SIGFPE && kept.lendingFPE > 0 {
			continue
		}
		now := actionOf(sig)
		if want := rightAction(sig, now); want.handler != now.handler || want.flags != now.flags {
			setAction(sig, want)
		}
	}
}

// rightAction tells what package os/signal has done meanwhile from what foreign
// code has.
func rightAction(sig syscall.Signal, now action) action {
	saved, ignored := kept.saved[sig], signal.Ignored(sig)
	newlyIgnored, noLongerIgnored := ignored && !kept.ignored[sig], !ignored && kept.ignored[sig]
	handledByGo := now.handler == goAction.handler
	switch {
	case newlyIgnored && !handledByGo:
		return action{handler: ignoreHandler}
	case saved.handler <= ignoreHandler && (handledByGo || noLongerIgnored):
		return goAction
	default:
		return saved
	}
}

// adoptFPE keeps a library's handler of SIGFPE, but on the signal stack, as Go demands.
func adoptFPE() {
	if now := actionOf(syscall.SIGFPE); now.handler > ignoreHandler {
		now.flags |= onStack
		setAction(syscall.SIGFPE, now)
	}
	if kept.guard != nil {
		kept.guard()
	}
	kept.saved[syscall.SIGFPE] = actionOf(syscall.SIGFPE)
}

func actionOf(sig syscall.Signal) (a action) {
	sigaction.Call(uintptr(sig), 0, uintptr(unsafe.Pointer(&a)))
	return a
}

func setAction(sig syscall.Signal, a action) {
	sigaction.Call(uintptr(sig), uintptr(unsafe.Pointer(&a)), 0)
}
