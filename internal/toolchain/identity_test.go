package toolchain

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPortableIdentity(t *testing.T) {
	install := func(dir, release string) Compiler {
		path := filepath.Join(dir, "lib; a, 1 bytes")
		if err := os.WriteFile(path, []byte(release), 0o600); err != nil {
			t.Fatal(err)
		}
		return fake{id: Identity{files: installed(path)}}
	}
	shared := func(c Compiler) string { return Portable(c).Identity().installation() }
	one, twin := install(t.TempDir(), "1"), install(t.TempDir(), "1")
	if shared(one) != shared(twin) || shared(one) == shared(install(t.TempDir(), "2")) {
		t.Error("the identity does not follow the contents")
	}
	if one.Identity().installation() == twin.Identity().installation() {
		t.Error("the local identity has changed too")
	}
	dir := t.TempDir()
	if loaded, upgraded := install(dir, "1"), install(dir, "1.1"); shared(loaded) == shared(upgraded) {
		t.Error("a compiler took the identity of the one that replaced it")
	}
}
