package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// inlineBytes is how much of a run's outputs comes as Data. That goes in its result,
// which then takes one synced write in all.
const inlineBytes = 256 << 10

var errTooLarge = errors.New("it is larger than a cluster's limit for one file")

// outputs takes a run's outputs, one after the other: into memory while there is
// room, and else into files of dir.
type outputs struct {
	dir         string
	room, limit int64
	files       []File

	// The last of files has size bytes so far, in spill if that is open.
	size  int64
	spill *os.File
}

func (o *outputs) create(name string) (io.Writer, error) {
	err := o.finish()
	o.files = append(o.files, File{Name: name})
	o.size = 0
	return o, err
}

func (o *outputs) Write(p []byte) (n int, err error) {
	f := &o.files[len(o.files)-1]
	o.size += int64(len(p))
	switch {
	case o.size > o.limit:
		return 0, fmt.Errorf("%w, which is %d MiB", errTooLarge, o.limit>>20)
	case o.size <= o.room:
		f.Data = append(f.Data, p...)
		return len(p), nil
	case o.spill == nil:
		f.Path = filepath.Join(o.dir, fmt.Sprint("output-", len(o.files)))
		if o.spill, err = os.Create(f.Path); err != nil {
			return 0, err
		}
		if _, err := o.spill.Write(f.Data); err != nil {
			return 0, err
		}
		f.Data = nil
	}
	return o.spill.Write(p)
}

// finish ends the last output.
func (o *outputs) finish() error {
	if o.spill == nil {
		o.room -= o.size
		return nil
	}
	err := o.spill.Close()
	o.spill = nil
	return err
}

func (o *outputs) close(err error) ([]File, error) { return o.files, cmp.Or(err, o.finish()) }
