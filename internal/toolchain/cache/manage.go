package cache

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kernflow/kernflow/internal/op"
)

// abandonedAfter is the age at which a temporary file's writer is taken to have
// died.
const abandonedAfter = time.Hour

// Entry describes one entry of a Store.
type Entry struct {
	Origin
	Key        op.Key
	Bytes      int64
	Made, Used time.Time
	// Damaged marks an entry that cannot be used. It has no Origin.
	Damaged bool
}

// Removed counts the entries that were removed, and their bytes.
type Removed struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

// List returns the entries, most recently used first.
func (s *Store) List() ([]Entry, error) {
	entries, _, err := s.scan()
	for i := range entries {
		e := &entries[i]
		var l label
		r, _, err := readRecord(s.path(e.Key), e.Key)
		e.Damaged = err != nil || json.Unmarshal(r.label, &l) != nil
		e.Origin, e.Made = l.Origin, l.Made
	}
	return entries, err
}

// Trim removes the least recently used entries until at most limit bytes are
// left, and what dead processes left half written. It touches no other file.
func (s *Store) Trim(limit int64) (Removed, error) {
	entries, abandoned, err := s.scan()
	var removed Removed
	remove := func(path string) bool {
		failure := os.Remove(path)
		if failure != nil && err == nil && !errors.Is(failure, fs.ErrNotExist) {
			err = fmt.Errorf("kernflow: trimming the cache: %w", failure)
		}
		return failure == nil
	}
	for _, path := range abandoned {
		remove(path)
	}
	var total int64
	for _, e := range entries {
		total += e.Bytes
		if total <= limit && e.Bytes > 0 {
			continue
		}
		if remove(s.path(e.Key)) {
			removed.Entries++
			removed.Bytes += e.Bytes
		}
	}
	return removed, err
}

// scan returns what the folder's listing says of the entries, most recently used
// first, and the paths of abandoned temporary files.
func (s *Store) scan() (entries []Entry, abandoned []string, err error) {
	if s.dir == "" {
		return nil, nil, nil
	}
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("kernflow: reading the cache: %w", err)
	}
	for _, file := range files {
		info, err := file.Info()
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if key, ok := keyOf(file.Name()); ok {
			entries = append(entries, Entry{Key: key, Bytes: info.Size(), Used: info.ModTime()})
		} else if strings.HasSuffix(file.Name(), tempSuffix) && time.Since(info.ModTime()) > abandonedAfter {
			abandoned = append(abandoned, filepath.Join(s.dir, file.Name()))
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Used.Compare(a.Used) })
	return entries, abandoned, nil
}

func keyOf(name string) (op.Key, bool) {
	digits, ok := strings.CutSuffix(name, entrySuffix)
	key, err := hex.DecodeString(digits)
	if !ok || err != nil || len(key) != len(op.Key{}) {
		return op.Key{}, false
	}
	return op.Key(key), true
}

// Change is an input in which two entries differ. Old or New is empty for an
// entry that lacks the input.
type Change struct {
	Input string `json:"input"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// Changes lists, by name, the inputs that differ between two entries.
func Changes(old, changed Origin) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Inputs)), maps.Keys(changed.Inputs))
	slices.Sort(names)
	var changes []Change
	for _, name := range slices.Compact(names) {
		if old.Inputs[name] != changed.Inputs[name] {
			changes = append(changes, Change{name, old.Inputs[name], changed.Inputs[name]})
		}
	}
	return changes
}

// Nearest returns the entry that came closest to sparing e's compilation: of the
// earlier entries of its name, the latest that differs in the fewest inputs.
func Nearest(entries []Entry, e Entry) (nearest Entry, found bool) {
	fewest := 0
	for _, other := range entries {
		if other.Damaged || other.Name != e.Name || !other.Made.Before(e.Made) {
			continue
		}
		n := len(Changes(other.Origin, e.Origin))
		closer := n < fewest || n == fewest && other.Made.After(nearest.Made)
		if !found || closer {
			nearest, fewest, found = other, n, true
		}
	}
	return nearest, found
}
