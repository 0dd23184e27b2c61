package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kernflow/kernflow/job"
)

// A program may write a kernel and load its job several times before it submits any.
func TestKernelsTravelAsTheyWereLoaded(t *testing.T) {
	dir := t.TempDir()
	var jobs []*job.Job
	headers := []string{"#define N 1\n", "#define N 2\n"}
	for _, header := range headers {
		for name, text := range map[string]string{"job.yaml": "kernels: {k: {file: k.cl}}\nsteps: [{run: k, over: 1}]", "k.cl": `#include "k.h"`, "k.h": header} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		j, err := job.Load(filepath.Join(dir, "job.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, j)
	}
	for i, j := range jobs {
		p, err := pack(j, Options{})
		if err != nil {
			t.Fatal(err)
		}
		var b bundle
		if err := decode(p.encoded, &b); err != nil || string(b.Sources["k.h"]) != headers[i] {
			t.Errorf("job %d has the sources %q, %v", i, b.Sources, err)
		}
	}
}
