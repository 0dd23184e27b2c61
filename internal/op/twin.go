package op

import "unsafe"

// Twin returns p as its twin: the type of the root package that has the same fields,
// and documents them. Godoc shows no fields for an alias, and this package cannot import
// that one, so each such type is declared twice. A test holds the two to one layout.
func Twin[Public, Internal any](p *Internal) *Public { return (*Public)(unsafe.Pointer(p)) }

// Capability is the twin of kernflow.Capability.
type Capability struct{ Major, Minor int }

// AtLeast reports whether c is major.minor or later.
func (c Capability) AtLeast(major, minor int) bool {
	return c.Major > major || c.Major == major && c.Minor >= minor
}

// DeviceInfo is the twin of kernflow.DeviceInfo.
type DeviceInfo struct {
	Spec, Name, UUID, Backend string
	GPU                       bool
	Memory                    int64
	Capability                Capability

	Units, MaxThreads, MaxSharedBytes, MaxParamBytes int
	Driver, Compiler, Host                           string
}

// Stats is the twin of kernflow.Stats.
type Stats struct {
	Compiles, DiskHits, GraphBuilds, NodePatches, Streams, BytesInUse int64
}
