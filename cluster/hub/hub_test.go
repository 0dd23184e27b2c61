package hub

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kernflow/kernflow/cluster"
)

func start(t *testing.T, config Config) *Hub {
	t.Helper()
	h, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

func TestRestartKeepsTheURL(t *testing.T) {
	config := Config{Store: filepath.Join(t.TempDir(), "store"), Listen: "127.0.0.1:0"}
	first := start(t, config)
	first.Close()
	if start(t, config).URL() != first.URL() {
		t.Error("the URL changed")
	}
	if info, err := os.Stat(config.Store); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the store is %v, %v", info, err)
	}
}

func TestStoreIsSynced(t *testing.T) {
	if !start(t, Config{Store: t.TempDir(), Listen: "127.0.0.1:0"}).server.JetStreamConfig().SyncAlways {
		t.Error("writes are not synced")
	}
}

func TestLogHasNoSecret(t *testing.T) {
	var log bytes.Buffer
	h := start(t, Config{Store: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	token := h.url.User.Username()
	if _, err := cluster.Connect(t.Context(), strings.Replace(h.URL(), token, token+"x", 1)); err == nil {
		t.Error("a wrong secret was taken")
	}
	if h.Close(); strings.Contains(log.String(), token) || !strings.Contains(log.String(), "authentication") {
		t.Errorf("the log is %s", &log)
	}
}

func TestRefusals(t *testing.T) {
	busy, newer, damaged := t.TempDir(), t.TempDir(), t.TempDir()
	running := start(t, Config{Store: busy, Listen: "127.0.0.1:0"})
	for dir, text := range map[string]string{newer: `{"version":2,"port":"of another type"}`, damaged: "{"} {
		if err := os.WriteFile(filepath.Join(dir, settingsName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for want, config := range map[string]Config{
		"needs a folder":  {},
		"only one hub":    {Store: busy, Listen: "127.0.0.1:0"},
		"has format 2":    {Store: newer, Listen: "127.0.0.1:0"},
		settingsName:      {Store: damaged, Listen: "127.0.0.1:0"},
		running.Address(): {Store: t.TempDir(), Listen: running.Address()},
		"missing port":    {Store: t.TempDir(), Listen: "127.0.0.1"},
		"at least 1m0s":   {Store: t.TempDir(), Listen: "127.0.0.1:0", Keep: time.Second},
	} {
		if _, err := Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestVersion1Settings(t *testing.T) {
	if got, err := readSettings("testdata/v1/hub.json"); err != nil || got != (settings{1, 7448}) {
		t.Errorf("got %v, %v", got, err)
	}
}
