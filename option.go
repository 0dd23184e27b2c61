package kernflow

import (
	"github.com/kernflow/kernflow/internal/engine"
	"github.com/kernflow/kernflow/internal/ir"
)

// Option changes how a device is opened.
type Option func(*engine.Config)

// WithCacheDir keeps compiled kernels in dir, or with "off" nowhere. The default is
// $KERNFLOW_CACHE, or else the user's cache folder.
func WithCacheDir(dir string) Option { return func(c *engine.Config) { c.CacheDir = dir } }

// WithChecks finds faults in kernels, at a large cost in time. An index out of
// range in a [For] kernel gives a *[BoundsError]. For any kernel, a write to a
// read-only argument, or within 4 KiB of either end of an argument, is undone and
// reported. Graphs run as their [Graph.Serial] does.
func WithChecks() Option { return func(c *engine.Config) { c.Checks = true } }

// WithPasses limits the optimisations that the device applies to graphs, for
// measuring them. None changes a result. The default is [AllPasses].
func WithPasses(p Passes) Option { return func(c *engine.Config) { c.Passes = p } }

// Passes is a set of optimisations.
type Passes = ir.Passes

// The optimisations.
const (
	// PassFuse puts For steps, fills and copies of one size in one kernel.
	PassFuse = ir.PassFuse
	// PassFold moves one-element steps and the ends of reductions into a neighbour.
	PassFold = ir.PassFold
	// PassUnroll puts several rounds in the body of a loop.
	PassUnroll = ir.PassUnroll
	// PassLanes runs independent launches side by side.
	PassLanes = ir.PassLanes
	// PassEarly starts a kernel while its predecessor ends, on sm_90 and later.
	PassEarly = ir.PassEarly
	// PassScratch lets temporaries share memory, or stay in registers.
	PassScratch = ir.PassScratch
	// PassHoist patches in one place a variable that many kernels use.
	PassHoist = ir.PassHoist

	// AllPasses is all of them.
	AllPasses = ir.AllPasses
)
