package backups

import "syscall"

// Only Linux can end the server when the tests panic or time out.
func init() { seaweed.attributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
