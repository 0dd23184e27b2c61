package main

import (
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/testing/servertest"
	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	runChild()
	servertest.Main(m)
}

func TestEveryRowRuns(t *testing.T) {
	testenv.NeedTier(t, testenv.Default)
	var out strings.Builder
	if err := run(t.Context(), &out, options{device: "cpu", mb: 1, samples: 1}); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{"pipelined op", "graph of 10000", "write 1 MiB", "read 1 MiB", "20ms away", "open and close"} {
		if !strings.Contains(out.String(), row) {
			t.Errorf("there is no row %q in:\n%s", row, &out)
		}
	}
}
