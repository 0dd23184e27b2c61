package cpu

import "golang.org/x/sys/unix"

func processorName() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}

func usableMemory() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize")
	return int64(bytes)
}

func adviseHugePages([]byte) {}
