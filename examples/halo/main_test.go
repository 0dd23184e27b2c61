package main

import (
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/testing/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

func TestRun(t *testing.T) {
	urlFiles := []string{servertest.URLFile(t), servertest.URLFile(t)}
	for servers := range 3 {
		var report strings.Builder
		err := run(t.Context(), &report, options{cells: 1000, rounds: 10, halo: 4, urlFiles: urlFiles[:servers]})
		if err != nil || !strings.HasPrefix(report.String(), "40 steps") {
			t.Errorf("with %d servers it said %q, with error %v", servers, &report, err)
		}
	}
}
