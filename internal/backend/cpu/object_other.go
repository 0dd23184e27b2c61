//go:build !linux

package cpu

import (
	"os"
	"path/filepath"

	"github.com/kernflow/kernflow/internal/backend/dl"
)

func openObject(code []byte) (object, error) {
	folder, err := os.MkdirTemp("", "kernflow-")
	if err != nil {
		return object{}, err
	}
	// Windows refuses while the object is loaded, so Close tries again.
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, filepath.Base(folder)+".dll")
	if err := os.WriteFile(path, code, 0o700); err != nil {
		return object{}, err
	}
	library, err := dl.Open(path)
	return object{library, folder}, err
}
