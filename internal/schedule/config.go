package schedule

import "github.com/kernflow/kernflow/internal/op"

// Config is what the root package's options set.
type Config struct {
	CacheDir string
	Checks   bool
	Passes   op.Passes
	// Shared, if set, stands behind the cache in CacheDir.
	Shared interface {
		Get(key string) ([]byte, bool)
		Put(key string, entry []byte)
	}
	// Connect opens the executor: a device of this process, unless an option
	// replaces it. It is given the other fields as all the options have left them.
	Connect func(spec string, cfg Config) (op.Executor, error)
}
