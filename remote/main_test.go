package remote_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/servertest"
	"github.com/kernflow/kernflow/remote"
)

// roleVariable makes the test binary a server or a client, in a process that a
// test can kill.
const roleVariable = "KERNFLOW_TEST_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); remote.IsWorker() || role == "" {
		servertest.Main(m)
	} else {
		map[string]func(){"server": runServer, "client": runClient}[role]()
	}
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// runServer prints its URL, and then for each line of input what it holds. It ends
// with its input.
func runServer() {
	s := must(remote.NewServer(listen(), remote.ServerConfig{
		Limits: remote.Limits{Clients: 256},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}))
	fmt.Println(s.URL())
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&memory)
			files, _ := os.ReadDir("/dev/fd")
			ok(json.NewEncoder(os.Stdout).Encode(holdings{s.Clients(), runtime.NumGoroutine(), len(files), int(memory.HeapAlloc)}))
		}
		s.Close()
	}()
	ok(s.Serve())
}

type holdings struct{ Clients, Goroutines, Files, Heap int }

func (p *process) holdings() (h holdings) {
	must(fmt.Fprintln(p.in))
	ok(json.Unmarshal(must(p.out.ReadBytes('\n')), &h))
	return h
}

// A process is this binary in a role. It ends with its test.
type process struct {
	*exec.Cmd
	// said is its first line.
	said string
	in   io.WriteCloser
	out  *bufio.Reader
}

func start(t testing.TB, role string, env ...string) *process {
	t.Helper()
	p, log := &process{Cmd: exec.Command(must(os.Executable()))}, new(logBuffer)
	p.Env, p.Stderr = slices.Concat(os.Environ(), env, []string{roleVariable + "=" + role}), log
	p.in, p.out = must(p.StdinPipe()), bufio.NewReader(must(p.StdoutPipe()))
	ok(p.Start())
	t.Cleanup(func() {
		p.in.Close()
		_ = p.Wait()
		log.check(t)
		for line := range strings.Lines(log.String()) {
			if t.Failed() && !strings.Contains(line, `INFO msg="session`) {
				t.Log(role, strings.TrimSpace(line))
			}
		}
	})
	var err error
	if p.said, err = p.out.ReadString('\n'); err != nil {
		t.Fatalf("the %s did not start: %v", role, err)
	}
	return p
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// check looks for faults of workers, which no client need have noticed.
func (b *logBuffer) check(t testing.TB) {
	if log := b.String(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
		t.Error("a worker has raced or panicked")
	}
}

// A server runs in the test's own process. Its workers never do.
type server struct {
	*remote.Server
	log *logBuffer
}

func serve(t testing.TB, config remote.ServerConfig) server { return serveOn(t, listen(), config) }

func serveOn(t testing.TB, listener net.Listener, config remote.ServerConfig) server {
	log := new(logBuffer)
	config.Logger = slog.New(slog.NewJSONHandler(log, nil))
	s, ended := must(remote.NewServer(listener, config)), make(chan error)
	go func() { ended <- s.Serve() }()
	t.Cleanup(func() {
		s.Close()
		log.check(t)
		if err := <-ended; err != nil || t.Failed() {
			t.Errorf("the server ended with %v, and logged:\n%s", err, log)
		}
	})
	return server{s, log}
}

// lastWorker returns the process of the latest session.
func (s server) lastWorker() *os.Process {
	var pid int
	for line := range strings.Lines(s.log.String()) {
		var record struct {
			Msg    string
			Worker int
		}
		if ok(json.Unmarshal([]byte(line), &record)); record.Msg == "session started" {
			pid = record.Worker
		}
	}
	if pid == 0 {
		panic("no session has started")
	}
	return must(os.FindProcess(pid))
}

// open opens the server's cpu device for as long as the test lasts.
func open(t testing.TB, url string, opts ...remote.Option) *kf.Device {
	t.Helper()
	dev, err := remote.Open(t.Context(), url, "cpu", opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dev.Close() })
	return dev
}

var bump = kf.For("bump", "int a, int& y", "y += a;")

func ramp(n int, first int32) []int32 {
	numbers := make([]int32, n)
	for i := range numbers {
		numbers[i] = first + int32(i)
	}
	return numbers
}

func holds(t testing.TB, b *kf.Buffer[int32], want []int32) {
	t.Helper()
	got, err := b.Read(t.Context())
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("read %v… with error %v, want %v…", got[:min(len(got), 4)], err, want[:min(len(want), 4)])
	}
}

// works uses both the command stream and the bulk connections.
func works(t testing.TB, dev *kf.Device) {
	t.Helper()
	const n = 100_000
	x := must(kf.FromSlice(dev, ramp(n, 0)))
	defer x.Close()
	dev.Do(bump.Each(5, x))
	holds(t, x, ramp(n, 5))
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var forever = kf.For("forever", "int* flag", "while (atomic_add(flag, 0) == 0) {}")

// runClient takes memory, starts a kernel that never ends, and says so. It then
// keeps writing until its input ends.
func runClient() {
	ctx := context.Background()
	dev := must(remote.Open(ctx, os.Getenv(remote.URLVariable), "cpu"))
	data := ramp(1<<20, 0)
	x, flag := must(kf.FromSlice(dev, data)), must(kf.FromSlice(dev, []int32{0}))
	ok(dev.Build(forever).Wait(ctx))
	must(dev.NewStream()).Do(forever.Over(kf.D1(1), flag))
	fmt.Println("busy")
	go func() {
		for x.Write(ctx, data) == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (s server) metric(name string) (value int64) {
	page := httptest.NewRecorder()
	s.Metrics().ServeHTTP(page, nil)
	_, rest, _ := strings.Cut(page.Body.String(), "\nkernflow_"+name+" ")
	must(fmt.Sscan(rest, &value))
	return value
}

func fails(t testing.TB, err, sentinel error, mentions ...string) {
	t.Helper()
	missing := func(text string) bool { return !strings.Contains(err.Error(), text) }
	if err == nil || sentinel != nil && !errors.Is(err, sentinel) || slices.ContainsFunc(mentions, missing) {
		t.Errorf("the error is %v, want one that is %v and mentions %q", err, sentinel, mentions)
	}
}

func errorOf[T any](_ T, err error) error { return err }
