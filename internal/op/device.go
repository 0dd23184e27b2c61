package op

// Capability is a CUDA compute capability or an OpenCL version.
type Capability struct{ Major, Minor int }

// AtLeast reports whether c is major.minor or later.
func (c Capability) AtLeast(major, minor int) bool {
	return c.Major > major || c.Major == major && c.Minor >= minor
}

// DeviceInfo describes a device.
type DeviceInfo struct {
	// Spec is what Open takes, such as "cuda:0". One GPU has one UUID under CUDA
	// and OpenCL.
	Spec, Name, UUID string
	// Backend is "cuda", "opencl" or "cpu".
	Backend string
	// GPU is false for processors, whichever back end drives them.
	GPU bool
	// Memory is in bytes.
	Memory     int64
	Capability Capability
	// Units counts multiprocessors, compute units or cores.
	Units int
	// MaxThreads and MaxSharedBytes limit one block, and MaxParamBytes one
	// kernel's arguments.
	MaxThreads, MaxSharedBytes, MaxParamBytes int
	// Driver and Compiler give names and versions.
	Driver, Compiler string
	// Host is the machine's name.
	Host string
}

// Stats counts what a device has done since it was opened.
type Stats struct {
	// Compiles counts compiler runs, and DiskHits those that the disk cache saved.
	Compiles, DiskHits int64
	// GraphBuilds counts graphs that were built for a stream, and NodePatches the
	// launches in them that were later given new arguments.
	GraphBuilds, NodePatches int64
	// Streams counts the open streams, the default one included.
	Streams int64
	// BytesInUse is the memory of open buffers and of graphs' temporaries.
	BytesInUse int64
}
