//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// Detach gives a child a process group of its own. An interrupt at the parent's
// terminal then spares it, and killing it takes its compilers too.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
