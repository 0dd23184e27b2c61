package testenv

import (
	"os"
	"testing"
)

// A Tier says how much a run of the tests does. Nearly all of their time goes into
// compiling kernels, above all on PoCL, so that is what the lower tiers leave out.
type Tier int

// The tiers. Each does all that the one before it does.
const (
	// Short is go test -short, which should take under a minute on two cores.
	Short Tier = iota
	// Default is a plain go test, which should take under three.
	Default
	// Exhaustive leaves nothing out. CI sets $KERNFLOW_EXHAUSTIVE to get it, and
	// naming a device in $KERNFLOW_DEVICE implies it.
	Exhaustive
)

func exhaustiveIsSet() bool {
	return os.Getenv("KERNFLOW_EXHAUSTIVE") != "" || os.Getenv("KERNFLOW_DEVICE") != ""
}

// CurrentTier returns the tier of this run. The -short flag wins over the environment.
func CurrentTier() Tier {
	switch {
	case testing.Short():
		return Short
	case exhaustiveIsSet():
		return Exhaustive
	default:
		return Default
	}
}

// NeedTier skips the test in any tier below the given one.
func NeedTier(t testing.TB, tier Tier) {
	t.Helper()
	switch {
	case CurrentTier() >= tier:
	case tier == Exhaustive:
		t.Skip("slow: runs with KERNFLOW_EXHAUSTIVE=1, and without -short")
	default:
		t.Skip("slow: runs without -short")
	}
}
