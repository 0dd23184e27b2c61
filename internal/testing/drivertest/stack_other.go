//go:build !linux

package drivertest

import "syscall"

func offStack() []syscall.Signal { return nil }
