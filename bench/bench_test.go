package main

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kernflow/kernflow/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(freshProcessVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestEveryRowIsRightOnTheCPU(t *testing.T) {
	testenv.NeedTier(t, testenv.Default)
	t.Setenv("KERNFLOW_CACHE", t.TempDir())
	// PoCL takes many seconds to compile the rivals' kernels.
	t.Setenv("OCL_ICD_VENDORS", t.TempDir())
	var out strings.Builder
	if err := run(t.Context(), []string{"-device", "cpu", "-quick"}, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, name := range []string{"solver/", "chain/for/", "compile/cached", "kmeans/small", "targets met"} {
		if !strings.Contains(out.String(), name) {
			t.Errorf("no %q in\n%s", name, &out)
		}
	}
}

func TestWrongResultsShow(t *testing.T) {
	want := []float64{1, -100}
	for _, got := range [][]float64{{1}, {1.2, -100}, {math.NaN(), -100}} {
		if compare(got, want, 1e-3) == nil {
			t.Errorf("%v passed for %v", got, want)
		}
	}
}

func TestFailuresAndMissesAreReported(t *testing.T) {
	var out strings.Builder
	s := &suite{ctx: t.Context(), out: &out}
	s.svg, s.info.Name = filepath.Join(t.TempDir(), "chart.svg"), "A <GPU> & more"
	takes := func(figure float64) contender { return contender{name: "x", measure: func() float64 { return figure }} }
	err := s.report([]row{
		{name: "broken", ours: contender{measure: func() float64 { panic("no") }}},
		{name: "fine", headline: "Work", ours: takes(1), rivals: []contender{takes(3).as("slow", 2), takes(1.5).as("fast", 2)}},
	})
	if err == nil || !strings.Contains(err.Error(), "broken") || !strings.Contains(out.String(), "1 targets met, 1 missed") {
		t.Errorf("got %v\n%s", err, &out)
	}
	if svg := must(os.ReadFile(s.svg)); xml.Unmarshal(svg, new(struct{})) != nil || !strings.Contains(string(svg), "3.0×") {
		t.Errorf("bad chart:\n%s", svg)
	}
}
