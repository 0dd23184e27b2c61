package tune

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/atomicfile"
	"github.com/kernflow/kernflow/job"
)

// Version is the newest format of stored results that this package reads.
const Version = 1

// Store is a folder of results, with one file for each problem and model of device.
type Store struct{ dir string }

// OpenStore returns the store in dir. "" means $KERNFLOW_TUNED, else a folder in the
// user's folder of settings.
func OpenStore(dir string) *Store {
	dir = cmp.Or(dir, os.Getenv("KERNFLOW_TUNED"))
	if config, err := os.UserConfigDir(); dir == "" && err == nil {
		dir = filepath.Join(config, "kernflow", "tuned")
	}
	return &Store{dir}
}

// header is the first line of a file. Each later line is a Trial.
type header struct {
	Version  int    `json:"version"`
	Job      string `json:"job"`
	Problem  string `json:"problem"`
	Backend  string `json:"backend"`
	Device   string `json:"device"`
	Compiler string `json:"compiler"`
}

// Journal is the trials of one problem on one model of device, for one goroutine at
// a time. Processes may share it.
type Journal struct {
	// path is "" if the store has no folder.
	path   string
	header header
	trials []Trial
}

// Journal reads what is known of a job on a device. It is kept apart by
// Job.Fingerprint, and by the device's back end, name and compiler.
func (s *Store) Journal(j *job.Job, device kf.DeviceInfo) (*Journal, error) {
	problem, err := j.Fingerprint()
	if err != nil {
		return nil, err
	}
	h := header{Version, filepath.Base(j.Name()), problem, device.Backend, device.Name, device.Compiler}
	journal := &Journal{header: h}
	if s.dir == "" {
		return journal, nil
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{problem, device.Backend, device.Name, device.Compiler}))
	journal.path = filepath.Join(s.dir, fmt.Sprintf("%x.jsonl", key[:16]))
	text, err := os.ReadFile(journal.path)
	if errors.Is(err, fs.ErrNotExist) {
		return journal, nil
	} else if err == nil {
		err = journal.parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("kernflow: tuning results %s: %w", journal.path, err)
	}
	return journal, nil
}

func (j *Journal) parse(text []byte) error {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	var h struct{ Version int }
	if err := json.Unmarshal(first, &h); err != nil || h.Version < 1 {
		return errors.New("the first line is damaged: remove the file and tune again")
	} else if h.Version > Version {
		return fmt.Errorf("they have format version %d, and this kernflow reads up to %d: install a newer one",
			h.Version, Version)
	}
	for line := range bytes.Lines(rest) {
		// A line that a crash cut short is a trial to make again.
		var t Trial
		if json.Unmarshal(line, &t) == nil && t.Status != "" {
			j.trials = append(j.trials, t)
		}
	}
	return nil
}

// Path returns the journal's file, which exists once a trial has been added.
func (j *Journal) Path() string { return j.path }

// Trials returns the trials, oldest first.
func (j *Journal) Trials() []Trial { return slices.Clone(j.trials) }

// Add records a trial.
func (j *Journal) Add(t Trial) error {
	if _, err := os.Stat(j.path); err != nil {
		if err := j.start(); err != nil {
			return err
		}
	}
	line, _ := json.Marshal(t) // Texts and integers always encode.
	f, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	// The newline comes first, so that a line cut short cannot spoil the next.
	_, err = f.Write(append([]byte("\n"), line...))
	j.trials = append(j.trials, t)
	return cmp.Or(err, f.Close())
}

// Clear forgets every trial.
func (j *Journal) Clear() error {
	j.trials = nil
	return j.start()
}

func (j *Journal) start() error {
	if j.path == "" {
		return errors.New("kernflow: there is no folder for tuning results: set $KERNFLOW_TUNED")
	}
	line, _ := json.Marshal(j.header) // Texts and integers always encode.
	return atomicfile.WriteFile(j.path, func(w io.Writer) error {
		_, err := w.Write(line)
		return err
	})
}

// Best returns the fastest stored trial that the job's tune section still allows, or
// nil if there is none. Pass its assignments to Job.Set, or its defines to a Program.
func (s *Store) Best(j *job.Job, device kf.DeviceInfo) (*Trial, error) {
	if j.Parameters() == nil {
		return nil, nil
	}
	journal, err := s.Journal(j, device)
	if err != nil {
		return nil, err
	}
	return fastest(unlistedOf(j).keep(journal.trials)), nil
}
