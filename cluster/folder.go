package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// receiptName is the file in a run's folder that says which run it holds.
const receiptName = ".kernflow-run.json"

type receipt struct {
	Run    string `json:"run"`
	Result result `json:"result"`
}

func checkNames(runs []Run) error {
	if len(runs) == 0 || len(runs) > MaxRuns {
		return fmt.Errorf("kernflow: a submission has from 1 to %d runs, not %d", MaxRuns, len(runs))
	}
	seen := map[string]bool{}
	for _, run := range runs {
		name := run.Name
		if !filepath.IsLocal(name) || strings.ContainsAny(name, "/\\\x00") || name[0] == '.' || len(name) > 255 {
			return fmt.Errorf("kernflow: %.300q cannot name a run's folder: want up to 255 bytes, with no slash and no dot first", name)
		}
		if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
			name = strings.ToLower(name)
		}
		if seen[name] {
			return fmt.Errorf("kernflow: two runs would share the folder %s", run.Name)
		}
		seen[name] = true
	}
	return nil
}

// A folder has a folder for each run. All access is through root, so that no name or
// link leads outside it.
type folder struct {
	client *Client
	root   *os.Root
	// staging holds the runs that are being written.
	staging string
}

// openFolder checks that dir can be written. key is the same for the same runs under
// the same names.
func openFolder(c *Client, dir, key string) (*folder, error) {
	err := os.MkdirAll(dir, 0o777)
	if err != nil {
		return nil, fmt.Errorf("kernflow: %w", err)
	}
	f := &folder{client: c, staging: ".kernflow-" + key}
	if f.root, err = os.OpenRoot(dir); err != nil {
		return nil, fmt.Errorf("kernflow: %w", err)
	}
	// A twin that finishes may take the new folder away at once.
	if err := f.root.MkdirAll(f.staging, 0o777); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		f.root.Close()
		return nil, fmt.Errorf("kernflow: cannot write in %s: %w", dir, err)
	}
	return f, nil
}

// close removes what killed submitters left half written, but only when every run is
// in place: until then it may be the work of a twin, a live submitter of the same runs.
func (f *folder) close(complete bool) {
	remove := f.root.Remove
	if complete {
		remove = f.root.RemoveAll
	}
	_ = remove(f.staging) // A twin that is writing there removes it in its turn.
	f.root.Close()
}

// holds returns the result of a run whose outputs are all in place, or else nil. It
// reads them, so nothing needs to be synced when it is written.
func (f *folder) holds(name, id string) *result {
	var r receipt
	data, err := f.root.ReadFile(path.Join(name, receiptName))
	if err != nil || decode(data, &r) != nil || r.Run != id {
		return nil
	}
	for _, want := range r.Result.Outputs {
		got, err := describeIn(f.root, path.Join(name, want.Name))
		if err != nil || !slices.Equal(got.Parts, want.Parts) {
			return nil
		}
	}
	return &r.Result
}

func describeIn(root *os.Root, name string) (file, error) {
	in, err := root.Open(name)
	if err != nil {
		return file{}, err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return file{}, err
	}
	return describe(name, in, info.Size())
}

// write makes a run's folder appear whole. If there is one already, each output
// replaces its namesake and other files stay. It is no error if another submitter gets
// there first.
func (f *folder) write(ctx context.Context, name, id string, r *result) error {
	staged := path.Join(f.staging, rand.Text())
	names, err := f.stage(ctx, staged, id, *r)
	if err == nil {
		if _, err = f.root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			if err = f.root.Rename(staged, name); err == nil {
				return nil
			}
		}
	}
	for _, output := range names {
		if err == nil {
			target := path.Join(name, output)
			err = cmp.Or(f.root.MkdirAll(path.Dir(target), 0o777), f.root.Rename(path.Join(staged, output), target))
		}
	}
	if err = cmp.Or(err, f.root.RemoveAll(staged)); err != nil && f.holds(name, id) == nil {
		return fmt.Errorf("kernflow: writing %s: %w", filepath.Join(f.root.Name(), name), unprefixed{err})
	}
	return nil
}

// stage writes the outputs and the receipt, and returns their names in that order.
func (f *folder) stage(ctx context.Context, dir, id string, r result) (names []string, err error) {
	if err := f.root.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := f.root.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	r.Outputs = slices.Clone(r.Outputs)
	for i, output := range r.Outputs {
		if err := f.client.downloadTo(ctx, output, root, output.Name); err != nil {
			return nil, err
		}
		names, r.Outputs[i].Data = append(names, output.Name), nil
	}
	return append(names, receiptName), root.WriteFile(receiptName, encode(receipt{id, r}), 0o666)
}

func (c *Client) downloadTo(ctx context.Context, f file, root *os.Root, name string) error {
	if dir := path.Dir(name); dir != "." {
		if err := root.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	w, err := root.Create(name)
	if err != nil {
		return err
	}
	return cmp.Or(c.download(ctx, f, w), w.Close())
}
