package kernflow

import (
	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/op"
)

// Option changes how a device is opened.
type Option func(*device.Config)

// WithCacheDir keeps compiled kernels in dir, or with "off" nowhere. The default is
// $KERNFLOW_CACHE, or else the user's cache folder.
func WithCacheDir(dir string) Option { return func(c *device.Config) { c.CacheDir = dir } }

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
func WithSharedCache(c SharedCache) Option { return func(cfg *device.Config) { cfg.Shared = c } }

// WithChecks finds faults in kernels, at a large cost in time. An index out of
// range in a [For] kernel gives a *[BoundsError]. For any kernel, a write to a
// read-only argument, or within 4 KiB of either end of an argument, is undone and
// reported. Graphs run as their [Graph.Serial] does.
func WithChecks() Option { return func(c *device.Config) { c.Checks = true } }

// WithPasses limits the optimisations that the device applies to graphs, for
// measuring them. None changes a result. The default is [AllPasses].
func WithPasses(p Passes) Option { return func(c *device.Config) { c.Passes = op.Passes(p) } }

// Passes is a set of optimisations.
type Passes uint8

// The optimisations.
const (
	// PassFuse puts For steps, fills and copies of one size in one kernel.
	PassFuse = Passes(op.PassFuse)
	// PassFold moves one-element steps and the ends of reductions into a neighbour.
	PassFold = Passes(op.PassFold)
	// PassUnroll puts several rounds in the body of a loop.
	PassUnroll = Passes(op.PassUnroll)
	// PassLanes runs independent launches side by side.
	PassLanes = Passes(op.PassLanes)
	// PassEarly starts a kernel while its predecessor ends, on sm_90 and later.
	PassEarly = Passes(op.PassEarly)
	// PassScratch lets temporaries share memory, or stay in registers.
	PassScratch = Passes(op.PassScratch)
	// PassHoist patches in one place a variable that many kernels use.
	PassHoist = Passes(op.PassHoist)

	// AllPasses is all of them.
	AllPasses = Passes(op.AllPasses)
)
