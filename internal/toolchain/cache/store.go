// Package cache is a content-addressed store of compiled code in a folder that
// any number of processes share.
//
// An entry is one file, which appears by a rename and carries a checksum. No
// lock is needed: processes may repeat work, but never read a wrong entry.
package cache

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/kernflow/kernflow/internal/atomicfile"
	"github.com/kernflow/kernflow/internal/op"
)

// DefaultLimit is the size in bytes that a store keeps to, unless
// $KERNFLOW_CACHE_MB says otherwise.
const DefaultLimit = 1 << 30

const (
	entrySuffix = ".kfc"
	tempSuffix  = atomicfile.PrivateSuffix
	// useResolution is how stale an entry's time of last use may be. It spares
	// most hits a write.
	useResolution = time.Minute
)

// Shared is a store of entries that machines share.
type Shared interface {
	Get(key string) ([]byte, bool)
	Put(key string, entry []byte)
}

// Store is a cache folder. It is safe from any goroutine.
type Store struct {
	// Shared, if set before the first use, stands behind the folder.
	Shared Shared

	dir   string // empty if the store is off
	limit int64
	warn  sync.Once
}

// Open returns the store in dir, which is made when it is first written. ""
// means $KERNFLOW_CACHE, else a folder in the user's cache folder. The store
// "off" holds nothing.
func Open(dir string) *Store {
	s := &Store{limit: DefaultLimit}
	if text := os.Getenv("KERNFLOW_CACHE_MB"); text != "" {
		if mb, err := strconv.ParseInt(text, 10, 40); err == nil && mb > 0 {
			s.limit = mb << 20
		} else {
			slog.Warn("kernflow: KERNFLOW_CACHE_MB is not a positive whole number, and is ignored", "value", text)
		}
	}
	var err error
	dir = cmp.Or(dir, os.Getenv("KERNFLOW_CACHE"))
	switch dir {
	case "off":
	case "":
		if dir, err = os.UserCacheDir(); err == nil {
			s.dir = filepath.Join(dir, "kernflow")
		}
	default:
		s.dir, err = filepath.Abs(dir)
	}
	if err != nil {
		s.Warn(err)
	}
	return s
}

// Dir returns the store's folder, or "" if it is off.
func (s *Store) Dir() string { return s.dir }

// Limit returns the size in bytes that the store keeps to.
func (s *Store) Limit() int64 { return s.limit }

// Warn logs the first trouble that the store has.
func (s *Store) Warn(err error) {
	s.warn.Do(func() {
		slog.Warn("kernflow: trouble with the cache; kernels will be compiled again", "dir", s.dir, "cause", err)
	})
}

// Get returns what was put under key, if it is there and intact.
func (s *Store) Get(key op.Key) ([]byte, bool) {
	if payload, ok := s.read(key); ok || s.Shared == nil {
		return payload, ok
	}
	data, found := s.Shared.Get(hex.EncodeToString(key[:]))
	r, intact := decode(key, data)
	if intact {
		s.write(key, data)
	} else if found {
		s.Warn(fmt.Errorf("the shared entry %x is damaged", key))
	}
	return r.payload, intact
}

func (s *Store) read(key op.Key) ([]byte, bool) {
	if s.dir == "" {
		return nil, false
	}
	path := s.path(key)
	r, used, err := readRecord(path, key)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.Warn(err)
		}
		return nil, false
	}
	if now := time.Now(); now.Sub(used) > useResolution {
		_ = os.Chtimes(path, now, now) // A read-only store still serves.
	}
	return r.payload, true
}

// Put stores payload under key. Trouble is only logged.
func (s *Store) Put(key op.Key, origin Origin, payload []byte) {
	data := encode(key, origin, time.Now(), payload)
	s.write(key, data)
	if s.Shared != nil {
		s.Shared.Put(hex.EncodeToString(key[:]), data)
	}
}

func (s *Store) write(key op.Key, data []byte) {
	if s.dir == "" {
		return
	}
	err := os.MkdirAll(s.dir, 0o700)
	if err == nil {
		// The entry need not be durable: what a crash of the machine leaves fails its checksum.
		err = atomicfile.WritePrivate(s.path(key), data, false)
	}
	// Trimming reads the whole folder, so it is done by chance, once for each 64th
	// of the limit that is written. That needs no count shared between processes.
	trimDue := rand.Int64N(s.limit/64+1) < max(int64(len(data)), 4096)
	if err == nil && trimDue {
		_, err = s.Trim(s.limit - s.limit/8)
	}
	if err != nil {
		s.Warn(err)
	}
}

func (s *Store) path(key op.Key) string {
	return s.dir + string(filepath.Separator) + hex.EncodeToString(key[:]) + entrySuffix
}

// readRecord returns the entry at path and the time of its last use.
func readRecord(path string, key op.Key) (record, time.Time, error) {
	// O_NONBLOCK saves the four system calls with which os would set and clear it.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return record{}, time.Time{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return record{}, time.Time{}, err
	}
	if !info.Mode().IsRegular() || !private(info) {
		return record{}, time.Time{}, fmt.Errorf("%s is not a file that only this user can write", path)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return record{}, time.Time{}, err
	}
	r, ok := decode(key, data)
	if !ok {
		return record{}, time.Time{}, fmt.Errorf("%s is damaged", path)
	}
	return r, info.ModTime(), nil
}
