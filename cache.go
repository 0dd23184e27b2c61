package kernflow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kernflow/kernflow/internal/toolchain/cache"
)

// Cache is a folder of compiled programs. Any number of processes may use and
// manage it at once.
type Cache struct{ store *cache.Store }

// CacheEntry describes one compiled program in a [Cache].
type CacheEntry struct {
	// Key is the hash of all inputs, in hexadecimal.
	Key string `json:"key"`
	// Name is the program's, and Compiler a name and version.
	Name     string `json:"name"`
	Compiler string `json:"compiler"`
	Target   string `json:"target"`
	Bytes    int64  `json:"bytes"`
	// Used is exact to a minute.
	Made time.Time `json:"made"`
	Used time.Time `json:"used"`
	// Inputs holds what Key covers, under names such as "compiler", "header a.h"
	// and "define N". A long text appears as a digest.
	Inputs map[string]string `json:"inputs"`
	// Damaged marks an entry that will not be used. It has only Key, Bytes and Used.
	Damaged bool `json:"damaged"`
}

// CacheMiss says why an entry had to be compiled.
type CacheMiss struct {
	Entry CacheEntry `json:"entry"`
	// Nearest is the earlier entry of the same name that differs in the fewest
	// inputs, which Changes lists. It is nil if the cache has none.
	Nearest *CacheEntry   `json:"nearest"`
	Changes []CacheChange `json:"changes"`
}

// CacheChange is an input that differs between two entries.
type CacheChange struct {
	// Input is its name in [CacheEntry].Inputs.
	Input string `json:"input"`
	// Old or New is empty for an entry that lacks the input.
	Old string `json:"old"`
	New string `json:"new"`
}

// CacheRemoval counts the entries that were removed, and their bytes.
type CacheRemoval struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

// OpenCache returns the cache in dir. "" means $KERNFLOW_CACHE, else a folder in
// the user's cache folder. The cache "off" is always empty.
func OpenCache(dir string) *Cache { return &Cache{cache.Open(dir)} }

// Dir returns the cache's folder, or "" if it is off.
func (c *Cache) Dir() string { return c.store.Dir() }

// Limit returns the size in bytes that the cache keeps to by itself:
// $KERNFLOW_CACHE_MB mebibytes, else 1 GiB.
func (c *Cache) Limit() int64 { return c.store.Limit() }

// List returns the entries, most recently used first.
func (c *Cache) List() ([]CacheEntry, error) {
	stored, err := c.store.List()
	entries := make([]CacheEntry, len(stored))
	for i, e := range stored {
		entries[i] = describeEntry(e)
	}
	return entries, err
}

// Why says which inputs made an entry's key differ from the keys before it.
// which is the beginning of a key, or a program's name for its latest entry, or
// "" for the latest of all.
func (c *Cache) Why(which string) (*CacheMiss, error) {
	entries, err := c.store.List()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b cache.Entry) int { return b.Made.Compare(a.Made) })
	i := slices.IndexFunc(entries, func(e cache.Entry) bool {
		return !e.Damaged && (e.Name == which || strings.HasPrefix(describeEntry(e).Key, which))
	})
	if i < 0 {
		return nil, fmt.Errorf("kernflow: the cache has no entry with the name or key %q", which)
	}
	miss := &CacheMiss{Entry: describeEntry(entries[i])}
	if nearest, ok := cache.Nearest(entries, entries[i]); ok {
		miss.Nearest = new(describeEntry(nearest))
		for _, change := range cache.Changes(nearest.Origin, entries[i].Origin) {
			miss.Changes = append(miss.Changes, CacheChange(change))
		}
	}
	return miss, nil
}

// Trim removes the least recently used entries until at most bytes are left.
func (c *Cache) Trim(bytes int64) (CacheRemoval, error) {
	if bytes < 0 {
		return CacheRemoval{}, fmt.Errorf("kernflow: cannot trim the cache to %d bytes", bytes)
	}
	removed, err := c.store.Trim(bytes)
	return CacheRemoval(removed), err
}

// Clear removes all entries. It leaves any other file in the folder.
func (c *Cache) Clear() (CacheRemoval, error) { return c.Trim(0) }

func describeEntry(e cache.Entry) CacheEntry {
	return CacheEntry{
		Key: fmt.Sprintf("%x", e.Key[:]), Name: e.Name, Compiler: e.Compiler, Target: e.Target,
		Bytes: e.Bytes, Made: e.Made, Used: e.Used, Inputs: e.Inputs, Damaged: e.Damaged,
	}
}
