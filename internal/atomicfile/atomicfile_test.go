package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func writing(text string, result error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, result)
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, "old")
	if err := WriteFile(old, writing("first", nil)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{old, filepath.Join(dir, "new", "deep", "file")} {
		if err := WriteFile(path, writing("second", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("got %v", err)
		}
	}
	entries, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(old); string(text) != "first" || len(entries) != 1 {
		t.Errorf("old holds %q, and the folder %v", text, entries)
	}
}

func TestKeepsLinkAndMode(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.WriteFile(target, nil, 0o600), os.Chmod(target, 0o662), os.Symlink(target, link)); err != nil {
		t.Skip(err)
	}
	if err := WriteFile(link, writing("text", nil)); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(target); err != nil || info.Size() != 4 || info.Mode().Perm() != 0o662 {
		t.Errorf("the target is %v, %v", info, err)
	}
}

func TestClashingNamesChangeNothing(t *testing.T) {
	for _, second := range []string{"./a", "a/b"} {
		t.Chdir(t.TempDir())
		var files Files
		var err error
		for _, path := range []string{"first", "a", second} {
			if err == nil {
				_, err = files.Create(path)
			}
		}
		if err == nil {
			err = files.Commit()
		}
		files.Discard()
		if entries, _ := os.ReadDir("."); err == nil || len(entries) != 0 {
			t.Errorf("a and %s left %v, with the error %v", second, entries, err)
		}
	}
}

func TestPrivateFileTakesNothingFromTheOldOne(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "secret")
	if err := errors.Join(os.WriteFile(path, nil, 0o644), WritePrivate(path, []byte("text"), true)); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() != 4 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	folder := filepath.Join(dir, "folder")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	err = WritePrivate(folder, nil, false)
	if entries, _ := os.ReadDir(dir); err == nil || len(entries) != 2 {
		t.Errorf("writing over a folder left %v, with the error %v", entries, err)
	}
}
