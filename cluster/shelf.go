package cluster

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kernflow/kernflow/cluster/internal/runner"
)

const (
	// shelfBytes is how much of earlier runs' inputs a slot keeps on disk.
	shelfBytes = 4 << 30
	// inlineBytes is how much of a run's outputs goes in its result, which then takes
	// one synced write in all.
	inlineBytes = 256 << 10
)

// A shelf is a slot's folder, through which files pass to and from its runner.
type shelf struct {
	client *Client
	root   *os.Root
	// sizes has the inputs in the folder, whose names come from their contents.
	sizes map[string]int64
	bytes int64
	// job is that of the last run.
	job *runner.Job
}

func openShelf(c *Client, dir string) (*shelf, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("kernflow: %w", err)
	}
	return &shelf{client: c, root: root, sizes: map[string]int64{}}, nil
}

// prepare fetches what a task needs.
func (s *shelf) prepare(ctx context.Context, t *task) (runner.Order, error) {
	order := runner.Order{
		Values: t.Values, Inputs: map[string]runner.File{}, Search: t.Search, Candidate: t.Candidate,
		InlineBytes: inlineBytes, MaxOutputBytes: MaxFileBytes,
	}
	if id := identify(t.Job); s.job == nil || s.job.ID != id {
		var data bytes.Buffer
		var b bundle
		if err := s.client.download(ctx, t.Job, &data); err != nil {
			return order, err
		}
		if err := decode(data.Bytes(), &b); err != nil {
			return order, err
		}
		s.job = &runner.Job{ID: id, Name: t.Job.Name, Text: b.Text, Sources: b.Sources}
	}
	order.Job = s.job
	s.trim(slices.Collect(maps.Values(t.Inputs)))
	for buffer, f := range t.Inputs {
		name := identify(f.Parts)
		// A cleaner of temporary files may have been at an idle worker's.
		if _, err := s.root.Stat(name); err != nil || s.sizes[name] != f.Size {
			s.remove(name)
			if err := s.client.downloadTo(ctx, f, s.root, name); err != nil {
				s.remove(name)
				return order, err
			}
			s.sizes[name], s.bytes = f.Size, s.bytes+f.Size
		}
		order.Inputs[buffer] = runner.File{Name: f.Name, Path: filepath.Join(s.root.Name(), name)}
	}
	return order, nil
}

// trim removes all but the needed files, if there are too many.
func (s *shelf) trim(needed []file) {
	if s.bytes <= shelfBytes {
		return
	}
	for name := range s.sizes {
		if !slices.ContainsFunc(needed, func(f file) bool { return identify(f.Parts) == name }) {
			s.remove(name)
		}
	}
}

func (s *shelf) remove(name string) {
	_ = s.root.Remove(name) // It may not be there.
	s.bytes -= s.sizes[name]
	delete(s.sizes, name)
}

// send moves the outputs that are in the folder to the hub, and describes them all.
func (s *shelf) send(ctx context.Context, outputs []runner.File) (files []file, err error) {
	files = make([]file, len(outputs))
	for i, output := range outputs {
		if output.Path == "" {
			files[i], err = describe(output.Name, bytes.NewReader(output.Data), int64(len(output.Data)))
		} else {
			files[i], err = s.upload(ctx, filepath.Base(output.Path))
		}
		if err != nil {
			return nil, err
		}
		files[i].Name, files[i].Data = output.Name, output.Data
	}
	return files, nil
}

func (s *shelf) upload(ctx context.Context, name string) (file, error) {
	defer s.remove(name)
	f, err := describeIn(s.root, name)
	if err != nil {
		return f, err
	}
	r, err := s.root.Open(name)
	if err != nil {
		return f, err
	}
	defer r.Close()
	return f, s.client.upload(ctx, f, r)
}
