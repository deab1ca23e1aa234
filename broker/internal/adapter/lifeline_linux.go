package adapter

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// killOnClose has the kernel kill a process group when a pipe's last writer closes it, as when
// Epoq is killed. A parent-death signal would reach the adapter, and not the programs that it has started.
func killOnClose(readEnd *os.File, group int) error {
	set := func(command, value int) error {
		_, err := unix.FcntlInt(readEnd.Fd(), command, value)
		return err
	}
	return errors.Join(set(unix.F_SETOWN, -group), set(unix.F_SETSIG, int(unix.SIGKILL)), set(unix.F_SETFL, unix.O_ASYNC))
}
