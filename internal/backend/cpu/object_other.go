//go:build !linux

package cpu

import (
	"os"
	"path/filepath"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

// object is a loaded shared object.
type object struct {
	*dl.Library
	folder string
}

func loadObject(code []byte) (*object, error) {
	folder, err := os.MkdirTemp("", "kernflow-")
	if err != nil {
		return nil, loadError(err)
	}
	// Windows refuses while the object is loaded, so unload tries again.
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, filepath.Base(folder)+".dll")
	if err := os.WriteFile(path, code, 0o700); err != nil {
		return nil, loadError(err)
	}
	library, err := dl.Open(path)
	if err != nil {
		return nil, loadError(err)
	}
	return &object{library, folder}, nil
}

func (o *object) unload() {
	_ = o.Close()
	_ = os.RemoveAll(o.folder)
}
