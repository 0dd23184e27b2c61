//go:build unix

package dl

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"
)

func libc(t testing.TB) *Library {
	l, err := Open("/no/such/library", "libc.so.6", "/usr/lib/libSystem.B.dylib")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestErrorsListWhatIsMissing(t *testing.T) {
	if _, err := Open("libkernflow-a.so", "/no/b.so"); err == nil || !strings.Contains(err.Error(), "libkernflow-a.so (") || !strings.Contains(err.Error(), "/no/b.so (") {
		t.Errorf("Open: %v", err)
	}
	var a, b, c Func
	if err := libc(t).Bind(map[string]*Func{"kf_b": &b, "strlen": &c, "kf_a": &a}); err == nil || !strings.HasSuffix(err.Error(), "lacks kf_a, kf_b") {
		t.Errorf("Bind: %v", err)
	}
}

func TestStrings(t *testing.T) {
	l := libc(t)
	duplicate := l.Lookup("strdup").Call(uintptr(unsafe.Pointer(*CStrings([]string{"héllo", "x"}))))
	defer l.Lookup("free").Fast(duplicate)
	var buffer [16]byte
	l.Lookup("strcpy").Call(uintptr(unsafe.Pointer(&buffer)), duplicate)
	if a, b := GoString(duplicate), BufferString(buffer[:]); a != "héllo" || b != a || GoString(0) != "" {
		t.Errorf("got %q and %q", a, b)
	}
}

func BenchmarkFast(b *testing.B) {
	abs := libc(b).Lookup("labs")
	b.ReportAllocs()
	for b.Loop() {
		abs.Fast(1)
	}
}

// foreign is a handler that never runs.
func foreign(t *testing.T) action { return action{handler: uintptr(libc(t).Lookup("labs"))} }

func expect(t *testing.T, sig syscall.Signal, handler uintptr) {
	t.Helper()
	if got := actionOf(sig); got.handler != handler || handler > ignoreHandler && got.flags&onStack == 0 {
		t.Errorf("%v: handler %#x with flags %#x, want %#x on its own stack", sig, got.handler, got.flags, handler)
	}
}

func TestKeepSignalsRepairs(t *testing.T) {
	KeepSignals(func() {
		setAction(syscall.SIGSEGV, foreign(t))
		setAction(syscall.SIGFPE, foreign(t))
		setAction(syscall.SIGTERM, action{handler: goAction.handler})
	})
	for _, sig := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGFPE, syscall.SIGTERM} {
		expect(t, sig, goAction.handler)
	}
}

func TestOverlappingCallsDoNotSaveForeignHandlers(t *testing.T) {
	defer setAction(syscall.SIGFPE, goAction)
	entered, leave, left := make(chan bool), make(chan bool), make(chan bool)
	KeepSignalsButFPE(func() {
		setAction(syscall.SIGUSR1, foreign(t))
		setAction(syscall.SIGFPE, foreign(t))
		KeepSignals(func() {})
		setAction(syscall.SIGUSR1, foreign(t))
		go func() {
			KeepSignals(func() { entered <- true; <-leave })
			close(left)
		}()
		<-entered
	})
	close(leave)
	<-left
	expect(t, syscall.SIGUSR1, goAction.handler)
	expect(t, syscall.SIGFPE, foreign(t).handler)
}

func TestNotifyAndIgnoreMeanwhileStay(t *testing.T) {
	received := make(chan os.Signal, 1)
	defer signal.Stop(received)
	KeepSignals(func() { signal.Ignore(syscall.SIGUSR1, syscall.SIGUSR2) })
	expect(t, syscall.SIGUSR2, ignoreHandler)
	KeepSignals(func() {
		signal.Notify(received, syscall.SIGUSR1, syscall.SIGUSR2)
		setAction(syscall.SIGUSR1, foreign(t))
	})
	expect(t, syscall.SIGUSR1, goAction.handler)
	expect(t, syscall.SIGUSR2, goAction.handler)
}

func TestBindFields(t *testing.T) {
	var api struct {
		E      Func `suffix:"xit"`
		Ex     Func `suffix:"it" optional:"true"`
		Absent Func `optional:"true"`
		other  int
	}
	lib := libc(t)
	if err := lib.BindFields("_", &api); err != nil {
		t.Fatal(err)
	}
	got := []Func{api.E, api.Ex, api.Absent, Func(api.other)}
	exit := lib.Lookup("_Exit")
	if want := []Func{exit, exit, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	if err := lib.BindFields("kf", &api); err == nil || !strings.HasSuffix(err.Error(), "lacks kfExit") {
		t.Errorf("got %v", err)
	}
}
