package toolchain

import (
	"bytes"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// search says where a compiler's library may be installed.
type search struct {
	// variables name installations, and roots are the usual ones.
	variables, roots []string
	// stem begins the library's file name, and tool is a program in the same
	// installation.
	stem, tool string
}

// folders yields the folders that may hold the library, best first. It does the
// work of finding one only when those before it were of no use.
func (s search) folders() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, source := range []func() []string{s.named, loaderPath, s.loaderCache, s.usual} {
			for _, folder := range source() {
				if filepath.IsAbs(folder) && !yield(folder) {
					return
				}
			}
		}
	}
}

func (s search) named() []string {
	var folders []string
	for _, variable := range s.variables {
		if root := os.Getenv(variable); root != "" {
			root, _ = filepath.Abs(root)
			folders = append(folders, libraryFolders(root)...)
		}
	}
	return folders
}

func (s search) usual() []string {
	roots := slices.Clone(s.roots)
	if tool, err := exec.LookPath(s.tool); err == nil {
		roots = append(roots, filepath.Dir(filepath.Dir(realPath(tool))))
	}
	if home, err := os.UserHomeDir(); err == nil {
		roots = append(roots, filepath.Join(home, ".local"))
	}
	return libraryFolders(append(roots, "/usr/local", "/usr")...)
}

// libraryFolders knows the layouts of toolkits, conda and pip, on Linux and
// Windows.
func libraryFolders(roots ...string) (folders []string) {
	patterns := []string{"targets/*/lib", "lib/python3*/*-packages/nvidia/cu*/lib", "Lib/site-packages/nvidia/cu*/bin"}
	for _, root := range roots {
		for _, folder := range []string{"lib64", "lib", "bin/x64", "bin", "Library/bin"} {
			folders = append(folders, filepath.Join(root, folder))
		}
		for _, pattern := range patterns {
			matches, _ := filepath.Glob(filepath.Join(root, pattern))
			folders = append(folders, matches...)
		}
	}
	return folders
}

func loaderPath() []string { return filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) }

// loaderCache relies only on the cache holding each path as a C string.
func (s search) loaderCache() []string {
	data, _ := os.ReadFile("/etc/ld.so.cache")
	var folders []string
	for text := range bytes.SplitSeq(data, []byte{0}) {
		if bytes.Contains(text, []byte("/"+s.stem)) {
			folders = append(folders, filepath.Dir(string(text)))
		}
	}
	return slices.Compact(folders)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// versionAfter returns "12.6" for libnvrtc.so.12.6.85, and "" for libnvrtc.so.12.
func versionAfter(path string) string {
	_, version, _ := strings.Cut(filepath.Base(path), ".so.")
	if parts := strings.Split(version, "."); len(parts) > 1 {
		return parts[0] + "." + parts[1]
	}
	return ""
}
