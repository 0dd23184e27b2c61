package dl

// KeepSignals runs foreign code. Windows has no signal handlers to repair.
func KeepSignals(foreign func()) { foreign() }

// KeepSignalsButFPE is KeepSignals.
func KeepSignalsButFPE(foreign func()) { foreign() }

// GuardFaults calls install.
func GuardFaults(install func()) { install() }
