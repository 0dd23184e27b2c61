package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptCommands holds the commands that scripts may use beside kernflow. Other test
// files add to it from init.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kernflow": main})
}

// TestScripts runs testdata/script/*.txtar. Each has a cache and a folder of
// settings of its own, and $EXAMPLES is the folder of example jobs.
func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples/jobs")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/script",
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			env.Values[scriptTest{}] = env.T()
			env.Setenv("EXAMPLES", examples)
			env.Setenv("KERNFLOW_DEVICE", "cpu")
			env.Setenv("KERNFLOW_CACHE", filepath.Join(env.WorkDir, ".cache"))
			env.Setenv("KERNFLOW_TUNED", filepath.Join(env.WorkDir, ".tuned"))
			env.Setenv("POCL_CACHE_DIR", filepath.Join(env.WorkDir, ".pocl"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, name := range []string{"CC", "CUDA_PATH", "ROCM_PATH", "LD_LIBRARY_PATH", "OCL_ICD_VENDORS"} {
				if value, ok := os.LookupEnv(name); ok {
					env.Setenv(name, value)
				}
			}
			return nil
		},
	})
}
