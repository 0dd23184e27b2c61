package toolchain

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

// installation makes empty files, and returns the folders to search for them.
func installation(t *testing.T, paths string) (root string, folders []string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("these are the names on Linux")
	}
	root, tree := realPath(t.TempDir()), files{}
	for path := range strings.FieldsSeq(paths) {
		tree[path] = ""
	}
	if err := os.CopyFS(root, tree.fs()); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KERNFLOW_TEST_ROOT", root)
	return root, search{variables: []string{"KERNFLOW_TEST_ROOT"}}.named()
}

func TestLayouts(t *testing.T) {
	for name, layout := range map[string]struct{ paths, version, includes string }{
		"toolkit": {
			"lib64/libnvrtc.so.12 lib64/libnvrtc-builtins.so.12.4 include/cuda_fp16.h include/cub/version.cuh",
			"12.4", "include",
		},
		"conda": {
			"targets/x/lib/libnvrtc.so.13 targets/x/lib/libnvrtc-builtins.so.13.0 targets/x/include/cuda_fp16.h targets/x/include/cccl/cub/version.cuh",
			"13.0", "targets/x/include targets/x/include/cccl",
		},
		"pip 12": {
			"@/cuda_nvrtc/lib/libnvrtc.so.12 @/cuda_nvrtc/lib/libnvrtc-builtins.so.12.8 @/cuda_nvrtc/include/nvrtc.h " +
				"@/cuda_runtime/include/cuda_fp16.h @/cuda_cccl/include/cub/version.cuh",
			"12.8", "@/cuda_runtime/include @/cuda_cccl/include",
		},
		"pip 13 lends its headers": {
			"lib/libnvrtc.so.13 lib/libnvrtc-builtins.so.13.1 @/cu13/lib/libnvrtc.so.13 @/cu13/include/cuda_fp16.h",
			"13.1", "@/cu13/include",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pip := strings.NewReplacer("@", "lib/python3.12/site-packages/nvidia")
			root, folders := installation(t, pip.Replace(layout.paths))
			kit := must(findToolkit(slices.Values(folders), 13, 12))
			includes := strings.ReplaceAll(strings.Join(kit.includes, " "), root+"/", "")
			if kit.version != layout.version || includes != pip.Replace(layout.includes) {
				t.Errorf("version %s, with headers in %s", kit.version, includes)
			}
		})
	}
}

func TestIdentityCoversPatchesAndHeaders(t *testing.T) {
	const paths = "lib/libnvrtc.so.13 lib/libnvrtc-builtins.so.13.0 include/cuda_fp16.h include/cccl/cub/version.cuh"
	root, folders := installation(t, paths)
	for path := range strings.FieldsSeq(paths) {
		before := must(findToolkit(slices.Values(folders), 13)).id.installation()
		if err := os.WriteFile(filepath.Join(root, path), []byte("patched"), 0o600); err != nil {
			t.Fatal(err)
		}
		if must(findToolkit(slices.Values(folders), 13)).id.installation() == before {
			t.Errorf("a change to %s leaves the identity as it was", path)
		}
	}
}

func TestMissingNVRTC(t *testing.T) {
	_, folders := installation(t, "lib/libnvrtc.so.12 lib/libnvrtc.so.13 lib/libnvrtc-builtins.so.13.0")
	_, missing := findToolkit(slices.Values(folders), 12)
	fails(t, missing, "CUDA 12", "lacks its nvrtc-builtins", "cuda-nvrtc", "CUDA_PATH")
	_, broken := must(findToolkit(slices.Values(folders), 13)).load()
	fails(t, broken, "does not load")
	if !errors.Is(missing, op.ErrUnsupported) || !errors.Is(broken, op.ErrUnsupported) {
		t.Error("want ErrUnsupported")
	}
}

func BenchmarkFindNVRTC(b *testing.B) {
	for b.Loop() {
		_, err := findToolkit(cudaSearch.folders(), 13, 12)
		testenv.Need(b, "nvrtc", err)
	}
}
