// Package servertest gives tests a server of remote devices on loopback.
package servertest

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/remote"
)

// Main is testenv.Main for a test binary that is also its servers' worker.
func Main(m *testing.M) {
	if remote.IsWorker() {
		os.Exit(remote.RunWorker())
	}
	testenv.Main(m)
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
