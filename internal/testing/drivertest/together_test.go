package drivertest_test

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/backend/opencl"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/drivertest"
	"github.com/kernflow/kernflow/internal/testing/testenv"
	"github.com/kernflow/kernflow/internal/toolchain"
)

func TestMain(m *testing.M) { drivertest.Main(m) }

// divider returns a function that divides by zero on a device.
func divider(t *testing.T, backend driver.Backend, index int, language op.Language, source string) func() error {
	r := drivertest.Open(t, backend, index)
	b, err := r.Compile(&op.Program{Language: language, Name: "divide", Source: source, Generated: true})
	r.Must(err)
	sig := op.Signature{
		Name: "divide", Symbol: "divide", Generated: true, ParamBytes: 8,
		Params: []op.Param{{Kind: op.PointerParam}},
	}
	k, x := r.Kernel(r.Load(b), sig), r.Put([]uint32{0, 7, 0})
	return func() error {
		if err := r.Queue.Launch(k.Launch(8, 1, x)); err != nil {
			return err
		}
		return drivertest.Finish(r.Queue)
	}
}

// Both the cpu runtime and PoCL want SIGFPE. Each order needs a fresh process.
func TestCPUAndOpenCLShareAProcess(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("needs a processor that traps on division, and PoCL's handler for that")
	}
	order := os.Getenv("KERNFLOW_TEST_ORDER")
	if order == "" {
		testenv.NeedTier(t, testenv.Default)
		_, err := toolchain.CC()
		testenv.Need(t, "cpu", err)
		_, err = opencl.Backend.Devices()
		testenv.Need(t, "opencl", err)
		for _, order := range []string{"cpu opencl", "opencl cpu"} {
			command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			command.Env = append(os.Environ(), "KERNFLOW_TEST_ORDER="+order)
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", order, err, output)
			}
		}
		return
	}
	divide := map[string]func() error{}
	for name := range strings.FieldsSeq(order) {
		if name == "cpu" {
			divide[name] = divider(t, cpu.Backend, 0, op.C, "void divide(int **p) { (*p)[2] = (*p)[1] / (*p)[0]; }")
		} else {
			// Processors come last.
			infos, _ := opencl.Backend.Devices()
			const source = "kernel void divide(global int *p, long at) { p[2] = p[1] / p[0]; }"
			divide[name] = divider(t, opencl.Backend, len(infos)-1, op.OpenCL, source)
		}
		for range 2 {
			for name, run := range divide {
				if err := run(); (err != nil) != (name == "cpu") {
					t.Errorf("dividing by zero on %s gave %v", name, err)
				}
			}
			drivertest.CheckSignals(t)
		}
	}
}
