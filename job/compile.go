package job

import (
	"context"

	kf "github.com/kernflow/kernflow"
)

// Build compiles the job's kernels for d ahead of time. It allocates nothing and
// waits for no other work, so it can run beside another job.
func (j *Job) Build(ctx context.Context, d *kf.Device) error {
	b, err := j.check(d.Info().Backend, j.setup, j.steps)
	if err != nil {
		return err
	}
	// A graph fuses its For kernels into new ones, so those wait for the graph.
	for _, k := range b.usedFiles() {
		if err := d.Build(b.kernels[k].native).Wait(ctx); err != nil {
			return j.locate(k.line, err)
		}
	}
	return nil
}

// Compile is [Job.Build] for a CUDA target such as "sm_90", with no device. It fills
// the cache that devices share.
func (j *Job) Compile(ctx context.Context, target string) error {
	b, err := j.check("cuda", j.setup, j.steps)
	if err != nil {
		return err
	}
	for _, k := range b.usedFiles() {
		if _, err := kf.Compile(ctx, b.kernels[k].program, target, k.entry); err != nil {
			return j.locate(k.line, err)
		}
	}
	return nil
}

// usedFiles returns the kernels from files that the bound steps run.
func (b *binder) usedFiles() (used []*kernel) {
	for _, name := range sortedKeys(b.job.kernels) {
		if k := b.job.kernels[name]; b.kernels[k].native != nil {
			used = append(used, k)
		}
	}
	return used
}
