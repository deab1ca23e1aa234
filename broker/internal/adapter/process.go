package adapter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// maxOutput is for each of standard output and standard error.
const maxOutput = 1 << 20

// inherited is all that an adapter gets of Epoq's environment, which holds its secrets.
var inherited = []string{"PATH", "HOME", "TMPDIR", "LANG", "TZ"}

func (p *Program) environment() []string {
	env := []string{} // nil would mean all of Epoq's
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range p.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// run leaves nothing of the program's process group running, which could make a binding after it was undone.
func (p *Program) run(ctx context.Context, subcommand string, input []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	stdout, stderr := &output{stop: cancel}, &output{stop: cancel}
	cmd := exec.CommandContext(ctx, p.Command, subcommand)
	cmd.Dir, cmd.Env = filepath.Dir(p.Command), p.environment()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // for a child that keeps the output open

	cutLifeline, err := start(cmd, input)
	if err != nil {
		return nil, fmt.Errorf("starting the adapter: %w", err)
	}
	defer cutLifeline()
	_ = cmd.Wait()   // the process's state says more
	_ = cmd.Cancel() // which fails if nothing is left

	failure := &Failure{Code: cmd.ProcessState.ExitCode(), Stderr: stderr.kept.String()}
	switch {
	case stdout.full || stderr.full: // the cut may be inside a secret, so nothing is kept
		failure = &Failure{Cause: "printed more than 1 MiB, and was killed"}
	case failure.Code == 0:
		return stdout.kept.Bytes(), nil
	case failure.Code > 0:
		failure.Cause, failure.Stdout = fmt.Sprintf("exited with %d", failure.Code), stdout.kept.String()
	case ctx.Err() != nil:
		failure.Cause = "did not finish in time, and was killed"
	default:
		failure.Cause = "ended with " + cmd.ProcessState.String()
	}
	return nil, failure
}

// start gives a command its input only once it cannot outlive Epoq. Its lifeline is a pipe that Epoq holds open.
func start(cmd *exec.Cmd, input []byte) (cutLifeline func(), _ error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cutLifeline = func() { _, _ = ours.Close(), theirs.Close() }
	cmd.ExtraFiles = []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		cutLifeline()
		return nil, err
	}
	if err := killOnClose(theirs, cmd.Process.Pid); err != nil {
		cutLifeline()
		return nil, errors.Join(err, cmd.Cancel(), cmd.Wait())
	}
	go func() {
		_, _ = stdin.Write(input) // the program need not read it
		_ = stdin.Close()
	}()
	return cutLifeline, nil
}

// An output stops the program once that has written too much.
type output struct {
	kept bytes.Buffer
	full bool
	stop func()
}

func (o *output) Write(data []byte) (int, error) {
	if o.kept.Len()+len(data) > maxOutput {
		o.full = true
		o.stop()
		return 0, io.ErrShortWrite
	}
	return o.kept.Write(data)
}
