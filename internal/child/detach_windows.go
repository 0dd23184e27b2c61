package child

import (
	"os/exec"
	"syscall"
)

// Detach gives a child a process group of its own, so that an interrupt at the
// parent's console spares it.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
