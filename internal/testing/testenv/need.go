// Package testenv sets up the environment of tests. It decides how much a run does,
// where its caches are, and what happens when something that a test needs is missing.
package testenv

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Need skips the test if err says that name, such as "opencl" or "nvrtc", is
// missing. It fails the test instead if $KERNFLOW_REQUIRE lists name.
func Need(t testing.TB, name string, err error) {
	t.Helper()
	switch {
	case err == nil:
	case slices.Contains(strings.Split(os.Getenv("KERNFLOW_REQUIRE"), ","), name):
		t.Fatalf("KERNFLOW_REQUIRE lists %s: %v", name, err)
	default:
		t.Skipf("needs %s: %v", name, err)
	}
}
