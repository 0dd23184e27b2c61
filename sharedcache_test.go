package kernflow_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

type mapCache struct{ entries sync.Map }

func (c *mapCache) Put(key string, entry []byte) { c.entries.Store(key, entry) }

func (c *mapCache) Get(key string) ([]byte, bool) {
	entry, ok := c.entries.Load(key)
	data, _ := entry.([]byte)
	return data, ok
}

// Each machine has the compiler at a path, and with a time, of its own.
func TestSharedCache(t *testing.T) {
	cc, err := exec.LookPath("cc")
	testenv.Need(t, "cpu", err)
	if runtime.GOOS == "windows" {
		t.Skip("the compilers here are shell scripts")
	}
	shared := new(mapCache)
	compiles := func(release, cacheDir string) int64 {
		t.Helper()
		compiler := filepath.Join(t.TempDir(), "cc")
		if err := os.WriteFile(compiler, []byte("#!/bin/sh\n# "+release+"\nexec '"+cc+"' \"$@\"\n"), 0o777); err != nil {
			t.Fatal(err)
		}
		t.Setenv("CC", compiler)
		dev, err := kf.Open(t.Context(), "cpu", kf.WithCacheDir(cacheDir), kf.WithSharedCache(shared))
		if err != nil {
			t.Fatal(err)
		}
		defer dev.Close()
		x, err := kf.FromSlice(dev, []int32{20})
		if err != nil {
			t.Fatal(err)
		}
		dev.Do(kf.For("answer", "int& x", "x = 2*x + 2;").Each(x))
		if got, err := x.Read(t.Context()); err != nil || got[0] != 42 {
			t.Fatalf("got %v, %v", got, err)
		}
		return dev.Stats().Compiles
	}
	second := t.TempDir()
	if first, next, other := compiles("1", t.TempDir()), compiles("1", second), compiles("2", "off"); first != 1 || next != 0 || other != 1 {
		t.Errorf("compiled %d, %d and %d times, want once for each release", first, next, other)
	}
	for _, entry := range shared.entries.Range {
		data := entry.([]byte)
		data[len(data)/2] ^= 1
	}
	if local, damaged, mended := compiles("1", second), compiles("1", "off"), compiles("1", "off"); local != 0 || damaged != 1 || mended != 0 {
		t.Errorf("with damaged entries, compiled %d, %d and %d times, want 0, 1 and 0", local, damaged, mended)
	}
}
