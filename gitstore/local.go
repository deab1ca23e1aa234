package gitstore

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A localConnector is the absolute path of a repository, reached by running git.
// go-git's own server would need no program, but it does not compare the old
// tip, and so lets one writer overwrite another.
type localConnector string

func (c localConnector) open(w *watchdog, service string) (session, error) {
	s := &streamSession{watchdog: w}
	cmd := exec.CommandContext(w.ctx, "git", "-c", "uploadpack.allowFilter=true", strings.TrimPrefix(service, "git-"), string(c))
	cmd.Env = slices.DeleteFunc(os.Environ(), redirectsGit)
	cmd.Stderr = &s.stderr
	// SIGTERM lets git remove its lock files, which SIGKILL would leave behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("a local repository needs the git program: %w", err)
	}
	// A hook may keep the pipes open after git has gone.
	stop := context.AfterFunc(w.ctx, func() { _, _ = stdin.Close(), stdout.Close() })
	s.attach(stdin, stdout, func() {
		stop()
		_ = stdout.Close()
		_ = cmd.Wait() // the reply, not the exit status, gives the result
	})
	return s, nil
}

// redirectsGit reports whether an environment variable would turn git to
// another repository or protocol. Git sets these for its hooks, in which we may
// be running.
func redirectsGit(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	switch name {
	case "GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_NAMESPACE", "GIT_PROTOCOL",
		"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE":
		return true
	}
	return false
}
