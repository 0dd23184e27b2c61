package kernflow

import (
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Option changes how a device is opened.
type Option func(*schedule.Config)

// WithCacheDir keeps compiled kernels in dir, or with "off" nowhere. The default is
// $KERNFLOW_CACHE, or else the user's cache folder.
func WithCacheDir(dir string) Option { return func(c *schedule.Config) { c.CacheDir = dir } }

// WithChecks finds faults in kernels, at a large cost in time. An index out of
// range in a [For] kernel gives a *[BoundsError]. For any kernel, a write to a
// read-only argument, or within 4 KiB of either end of an argument, is undone and
// reported. Graphs run as their [Graph.Serial] does.
func WithChecks() Option { return func(c *schedule.Config) { c.Checks = true } }

// WithPasses limits the optimisations that the device applies to graphs, for
// measuring them. None changes a result. The default is [AllPasses].
func WithPasses(p Passes) Option { return func(c *schedule.Config) { c.Passes = op.Passes(p) } }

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
