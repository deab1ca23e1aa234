//go:build !linux

package localserver

import "syscall"

// endWithCaller does nothing, since only Linux tells a process that its parent has died.
func endWithCaller(*syscall.SysProcAttr) {}
