// Package servertest gives tests a server of remote devices on loopback.
//
// It imports package remote. Only tests import it.
package servertest

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/kernflow/kernflow/remote"
)

// Main is a TestMain for a test binary that is also its servers' worker. It moves
// every cache to a temporary folder.
func Main(m *testing.M) {
	if remote.IsWorker() {
		os.Exit(remote.RunWorker())
	}
	dir, err := os.MkdirTemp("", "kernflow-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	// The race detector would keep each worker for a second after its end.
	settings := map[string]string{"GORACE": "atexit_sleep_ms=0"}
	for _, name := range []string{"KERNFLOW_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"} {
		settings[name] = filepath.Join(dir, name)
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// URLFile starts a server that ends with the test, and returns a file with its URL.
func URLFile(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, err := remote.NewServer(listener, remote.ServerConfig{})
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve() }()
	t.Cleanup(func() {
		server.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	file := filepath.Join(t.TempDir(), "server.url")
	if err := remote.WriteSecret(file, server.URL()); err != nil {
		t.Fatal(err)
	}
	return file
}
