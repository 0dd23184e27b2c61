package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func init() {
	// need NAME skips the script without that back end, compiler or program.
	scriptCommands["need"] = func(ts *testscript.TestScript, _ bool, args []string) {
		testenv.Need(ts.Value(scriptTest{}).(testing.TB), args[0], probe(args[0]))
	}
	// awaitlines PATTERN N waits until a file that matches has at least N lines.
	scriptCommands["awaitlines"] = func(ts *testscript.TestScript, _ bool, args []string) {
		n, err := strconv.Atoi(args[1])
		ts.Check(err)
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			files, _ := filepath.Glob(ts.MkAbs(args[0]))
			if files != nil && strings.Count(ts.ReadFile(files[0]), "\n")+1 >= n {
				return
			}
		}
		ts.Fatalf("no %s with %d lines", args[0], n)
	}
}

// scriptTest is the key of a script's own test among its values.
type scriptTest struct{}

func probe(name string) error {
	switch ctx := context.Background(); name {
	case "nvrtc":
		_, err := kf.Compile(ctx, kf.NewProgram(kf.CUDA, "__global__ void k() {}", kf.NoCache()), "sm_90")
		return err
	case "opencl":
		dev, err := kf.Open(ctx, name, kf.WithCacheDir("off"))
		if err != nil {
			return err
		}
		return dev.Close()
	default:
		_, err := exec.LookPath(name)
		return err
	}
}
