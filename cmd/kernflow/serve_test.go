package main

import (
	"os"
	"runtime"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// awaitsecret FILE waits for a file, which only its owner may be able to read, and
	// puts its content in $SECRET.
	scriptCommands["awaitsecret"] = func(ts *testscript.TestScript, _ bool, args []string) {
		info, err := os.Stat(ts.MkAbs(args[0]))
		for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
			info, err = os.Stat(ts.MkAbs(args[0]))
		}
		ts.Check(err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			ts.Fatalf("%s has mode %v", args[0], info.Mode())
		}
		ts.Setenv("SECRET", ts.ReadFile(args[0]))
	}
}
