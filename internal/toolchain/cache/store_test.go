package cache

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func key(i int) op.Key { return sha256.Sum256(fmt.Append(nil, i)) }

// payload differs for each i, in length too.
func payload(i int) []byte { return bytes.Repeat(fmt.Append(nil, "entry ", i), 1+i*997%20000) }

func list(t *testing.T, s *Store) []Entry {
	t.Helper()
	entries, err := s.List()
	check(t, err)
	return entries
}

// countWarnings returns a function that counts the lines logged since.
func countWarnings(t *testing.T) func() int {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return func() int { return strings.Count(logged.String(), "\n") }
}

func TestFolder(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, home)
	}
	t.Setenv("KERNFLOW_CACHE", "")
	if dir := Open("").Dir(); !strings.HasPrefix(dir, home) {
		t.Errorf("the default is %s", dir)
	}
	t.Setenv("KERNFLOW_CACHE", "off")
	off := Open("")
	off.Put(key(1), Origin{}, payload(1))
	if _, ok := off.Get(key(1)); ok || len(list(t, off)) > 0 || Open(home).Dir() != home {
		t.Error("want off to hold nothing, and a given folder to come first")
	}
}

func TestEntriesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	warnings, s := countWarnings(t), Open(filepath.Join(t.TempDir(), "new"))
	s.Put(key(1), Origin{}, payload(1))
	for _, path := range []string{s.Dir(), s.path(key(1))} {
		info, err := os.Stat(path)
		if check(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	check(t, os.Chmod(s.path(key(1)), 0o666))
	if _, ok := s.Get(key(1)); ok || warnings() != 1 {
		t.Error("an entry that anyone can write was trusted")
	}
}

func TestDamageCostsOneWarning(t *testing.T) {
	warnings, s := countWarnings(t), Open(t.TempDir())
	good := encode(key(0), Origin{Name: "k"}, time.Now(), payload(0))
	damaged := [][]byte{append(bytes.Clone(good), 0), encode(key(1), Origin{}, time.Now(), payload(1))}
	for i := range good {
		garbled := bytes.Clone(good)
		garbled[i] ^= 0x10
		damaged = append(damaged, good[:i], garbled)
	}
	for _, data := range damaged {
		check(t, os.WriteFile(s.path(key(0)), data, 0o600))
		if _, ok := s.Get(key(0)); ok {
			t.Fatalf("%q was served", data)
		}
	}
	if !list(t, s)[0].Damaged {
		t.Error("List does not show the damage")
	}
	s.Put(key(0), Origin{}, payload(0))
	if got, _ := s.Get(key(0)); !bytes.Equal(got, payload(0)) || warnings() != 1 {
		t.Errorf("got %q and %d warnings", got, warnings())
	}
}

func TestUnwritableFolderCostsOneWarning(t *testing.T) {
	// Permissions would not stop root; a file in the folder's place does.
	blocked := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(blocked, nil, 0o600))
	warnings, s := countWarnings(t), Open(blocked)
	for i := range 3 {
		s.Put(key(i), Origin{}, payload(i))
		if _, ok := s.Get(key(i)); ok {
			t.Error("a hit")
		}
	}
	if warnings() != 1 {
		t.Errorf("%d warnings", warnings())
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	warnings, s := countWarnings(t), Open(t.TempDir())
	check(t, os.MkdirAll(filepath.Join(s.path(key(1)), "in the way"), 0o700))
	s.Put(key(1), Origin{}, payload(1))
	if left, _ := filepath.Glob(filepath.Join(s.Dir(), "*"+tempSuffix)); len(left) > 0 || warnings() != 1 {
		t.Errorf("%d warnings, and files %q", warnings(), left)
	}
}

func TestTrimRemovesTheLeastRecentlyUsed(t *testing.T) {
	s := Open(t.TempDir())
	age := func(path string, hours int) {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
	}
	for i := range 4 {
		s.Put(key(i), Origin{}, make([]byte, 10000))
		age(s.path(key(i)), 10-i)
	}
	others := map[string]int{"notes.txt": 9, "notes" + entrySuffix: 9, "writing" + tempSuffix: 0, "abandoned" + tempSuffix: 9}
	for name, hours := range others {
		check(t, os.WriteFile(filepath.Join(s.Dir(), name), nil, 0o600))
		age(filepath.Join(s.Dir(), name), hours)
	}
	s.Get(key(0))
	removed, err := s.Trim(25000)
	check(t, err)
	if left := list(t, s); removed.Entries != 2 || len(left) != 2 || left[0].Key != key(0) || left[1].Key != key(3) {
		t.Errorf("removed %v and left %v", removed, left)
	}
	_, err = s.Trim(0)
	check(t, err)
	if left, _ := os.ReadDir(s.Dir()); len(left) != len(others)-1 {
		t.Errorf("clearing left %v", left)
	}
}

func TestStoreKeepsToItsLimit(t *testing.T) {
	t.Setenv("KERNFLOW_CACHE_MB", "1")
	dir := t.TempDir()
	for i := range 100 {
		Open(dir).Put(key(i), Origin{}, make([]byte, 50000))
	}
	var total int64
	for _, e := range list(t, Open(dir)) {
		total += e.Bytes
	}
	if total > 1<<20 || total < 1<<19 {
		t.Errorf("the store holds %d bytes", total)
	}
}

// TestWorker is the child of TestKilledProcesses. It prints a line when it has
// had a hit, and another only if it meets an entry that is wrong or damaged.
func TestWorker(t *testing.T) {
	dir := os.Getenv("KERNFLOW_TEST_WORKER")
	if dir == "" {
		t.Skip("runs only as a child")
	}
	log.SetOutput(os.Stdout)
	s, ready := Open(dir), sync.OnceFunc(func() { fmt.Println("ready") })
	for end := time.Now().Add(time.Minute); time.Now().Before(end); {
		i := rand.IntN(24)
		if got, ok := s.Get(key(i)); ok && !bytes.Equal(got, payload(i)) {
			fmt.Println("entry", i, "is wrong")
		} else if ok {
			ready()
		}
		s.Put(key(i), Origin{}, payload(i))
	}
}

func TestKilledProcesses(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file that is being read cannot be replaced there, which costs a warning")
	}
	dir := t.TempDir()
	var workers sync.WaitGroup
	for seed := range uint64(16) {
		workers.Go(func() {
			r := rand.New(rand.NewPCG(seed, 0))
			for range 3 {
				runAndKill(t, dir, time.Duration(r.IntN(50_000))*time.Microsecond)
			}
		})
	}
	workers.Wait()
	for _, e := range list(t, Open(dir)) {
		if e.Damaged {
			t.Errorf("%x is damaged", e.Key)
		}
	}
}

func runAndKill(t *testing.T, dir string, after time.Duration) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestWorker$")
	cmd.Env = append(os.Environ(), "KERNFLOW_TEST_WORKER="+dir, "KERNFLOW_CACHE_MB=1")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Error(err)
		return
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if lines.Text() != "ready" {
			t.Error(lines.Text())
		}
		time.AfterFunc(after, func() { _ = cmd.Process.Kill() })
	}
	if cmd.Wait() == nil {
		t.Error("a worker was never killed")
	}
}

func FuzzRecord(f *testing.F) {
	good := encode(key(0), Origin{Name: "k"}, time.Unix(0, 0), []byte("code"))
	f.Add(good)
	f.Add(good[:labelAt])
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, ok := decode(key(0), data); ok && string(r.payload) != "code" {
			t.Errorf("%q passed as an entry", data)
		}
		if r, ok := decode(key(0), encode(key(0), Origin{Name: string(data)}, time.Unix(0, 0), data)); !ok || !bytes.Equal(r.payload, data) {
			t.Errorf("%q came back as %q", data, r.payload)
		}
	})
}
