package localserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	logFile         = "server.log"
	certificateFile = "server.crt"
	keyFile         = "server.key"
)

// A directory holds all the files of a server, and belongs to the user who runs it.
type directory struct {
	path string
	user *syscall.Credential // nil for the caller's own
}

func newDirectory() (d directory, err error) {
	if os.Geteuid() == 0 { // these servers refuse to run as root
		if d.user, err = nobody(); err != nil {
			return directory{}, err
		}
	}
	if d.path, err = os.MkdirTemp("", "epoq-db-"); err != nil {
		return directory{}, err
	}
	if err := d.handOver(d.path); err != nil {
		return directory{}, errors.Join(err, os.Remove(d.path))
	}
	return d, nil
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (d directory) file(name string) string { return filepath.Join(d.path, name) }

func (d directory) write(name, content string) error {
	if err := os.WriteFile(d.file(name), []byte(content), 0o600); err != nil {
		return err
	}
	return d.handOver(d.file(name))
}

func (d directory) handOver(path string) error {
	if d.user == nil {
		return nil
	}
	return os.Lchown(path, int(d.user.Uid), int(d.user.Gid))
}

// command has a process group of its own, so that Ctrl-C reaches only the caller, who stops the server last.
func (d directory) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = d.path
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.path, "TMPDIR=" + d.path, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.user, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	endWithCaller(cmd.SysProcAttr)
	return cmd
}

func (d directory) run(ctx context.Context, program string, args ...string) error {
	if out, err := d.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, out)
	}
	return nil
}
