package kernflow

import "github.com/kernflow/kernflow/internal/schedule"

// SharedCache is a store of compiled kernels that machines share, such as that of a
// cluster's hub. Its methods are called from any goroutine, and hold up a compilation,
// so they should give up soon on a store that does not answer.
//
// Entries are checksummed, but not signed: whoever can write one can run code on
// every machine that reads it.
type SharedCache interface {
	// Get returns what was put under key, which is 64 hexadecimal digits.
	Get(key string) (entry []byte, ok bool)
	Put(key string, entry []byte)
}

// WithSharedCache looks in c for a kernel that the local cache lacks, and puts there
// each that it compiles. A compiler is then known by the contents of its files, not by
// their paths and times, which costs one reading of them. It has no effect on a remote
// device.
func WithSharedCache(c SharedCache) Option { return func(cfg *schedule.Config) { cfg.Shared = c } }
