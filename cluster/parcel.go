package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kernflow/kernflow/job"
)

// maxTaskBytes keeps a task well inside one message.
const maxTaskBytes = 256 << 10

// A parcel is a job that is ready to travel. It is safe from any goroutine.
type parcel struct {
	job     *job.Job
	filter  Filter
	timeout time.Duration
	bundle  file
	encoded []byte
	inputs  onces[file]
}

// onces makes the value for each key once.
type onces[T any] struct{ makers sync.Map }

func (o *onces[T]) get(key string, maker func() (T, error)) (T, error) {
	once, _ := o.makers.LoadOrStore(key, sync.OnceValues(maker))
	return once.(func() (T, error))()
}

func pack(j *job.Job, opts Options) (*parcel, error) {
	p := &parcel{job: j, filter: opts.Filter, timeout: opts.Timeout}
	p.filter.Backends = slices.DeleteFunc(j.Backends(), func(b string) bool {
		return len(opts.Filter.Backends) > 0 && !slices.Contains(opts.Filter.Backends, b)
	})
	if len(p.filter.Backends) == 0 {
		return nil, fmt.Errorf("kernflow: %s cannot run on a %v: its kernels are for %q", j.Name(), opts.Filter, j.Backends())
	}
	b := bundle{Text: j.Text(), Sources: map[string][]byte{}}
	for name, text := range j.Sources() {
		b.Sources[name] = []byte(text)
	}
	var err error
	p.encoded = encode(b)
	p.bundle, err = describe(filepath.Base(j.Name()), bytes.NewReader(p.encoded), int64(len(p.encoded)))
	return p, err
}

func (p *parcel) read(name string, use func(r io.Reader, size int64) error) error {
	f, err := p.job.Open(name)
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	return use(f, info.Size())
}

// address returns the place of the parcel's runs. The filter is part of the job's
// identity, since other kinds of device may give other bits.
func (p *parcel) address(submission string) address {
	return address{queue: identify(p.filter), submission: submission, job: identify(p.bundle.Parts, p.filter)}
}

// task checks a run, and reads its inputs to name them.
func (p *parcel) task(run Run) (*task, error) {
	j, err := p.job.Set(run.Set...)
	for buffer, name := range run.Load {
		if err == nil {
			j, err = j.WithInput(buffer, name)
		}
	}
	if err == nil {
		err = j.Check()
	}
	if err != nil {
		return nil, err
	}
	t := &task{Job: p.bundle, Values: j.Values(), Inputs: map[string]file{}, Timeout: p.timeout}
	for buffer, name := range j.Inputs() {
		if t.Inputs[buffer], err = p.inputs.get(name, func() (file, error) { return p.describe(name) }); err != nil {
			return nil, err
		}
	}
	if size := len(encode(t)); size > maxTaskBytes {
		return nil, fmt.Errorf("kernflow: a run's values and the list of its files take %d bytes, and the limit is %d", size, maxTaskBytes)
	}
	return t, nil
}

func (p *parcel) describe(name string) (f file, err error) {
	err = p.read(name, func(r io.Reader, size int64) (err error) {
		f, err = describe(name, r, size)
		return err
	})
	return f, err
}

// send uploads the files of a task that are not in sent.
func (p *parcel) send(ctx context.Context, c *Client, t *task, sent *onces[struct{}]) error {
	once := func(f file, upload func() error) error {
		_, err := sent.get(identify(f.Parts), func() (struct{}, error) { return struct{}{}, upload() })
		return err
	}
	err := once(t.Job, func() error { return c.upload(ctx, t.Job, bytes.NewReader(p.encoded)) })
	for _, f := range t.Inputs {
		err = cmp.Or(err, once(f, func() error {
			return p.read(f.Name, func(r io.Reader, _ int64) error { return c.upload(ctx, f, r) })
		}))
	}
	return err
}
