package job

import (
	"context"

	kf "github.com/kernflow/kernflow"
)

// Build compiles the job's kernels for d ahead of time. It allocates nothing and
// waits for no other work, so it can run beside another job.
func (j *Job) Build(ctx context.Context, d *kf.Device) error {
	return j.compileFiles(d.Info().Backend, func(k boundKernel, _ string) error { return d.Build(k.native).Wait(ctx) })
}

// Compile is [Job.Build] for a CUDA target such as "sm_90", with no device. It fills
// the cache that devices share.
func (j *Job) Compile(ctx context.Context, target string) error {
	return j.compileFiles("cuda", func(k boundKernel, entry string) error {
		_, err := kf.Compile(ctx, k.program, target, entry)
		return err
	})
}

// compileFiles compiles each kernel from a file that the job runs. A graph fuses its For
// kernels into new ones, so those wait for the graph.
func (j *Job) compileFiles(backend string, compile func(k boundKernel, entry string) error) error {
	b := j.newBinder(backend)
	b.ops(j.setup)
	b.ops(j.steps)
	for _, name := range sortedKeys(j.kernels) {
		k := j.kernels[name]
		if b.err == nil && b.kernels[k].native != nil {
			b.err = j.locate(k.line, compile(b.kernels[k], k.entry))
		}
	}
	return b.err
}
