package simulator

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	sshd "github.com/gliderlabs/ssh"
)

// A Script is one that the director's client runs on a machine, as [Director.AnswerScripts] gets it.
type Script struct {
	// Context ends with the connection, or when a user of the same name ends its scripts.
	Context           context.Context
	Deployment, Group string
	Index             int
	User              string
	// Data stands for what the machine's disks hold: their [Disk.Content], joined by commas.
	Data string
	Text string
	// Stdin gives an error other than io.EOF if the connection is cut.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// AnswerScripts has a function run every script in place of a shell, and return its exit code.
// No process is started then, and no directory made.
func (d *Director) AnswerScripts(answer func(Script) int) {
	d.locked(func() { d.machines.answer = answer })
}

// codeNotRun is the exit code of a command that could not be started.
const codeNotRun = 126

// A command is what a session asks for. Epoq's client sends a program at the start of the input and,
// if that is to run a script, the script and the size of its input. Each ends with a NUL.
type command struct {
	line, head   string // head is the start of the input, with those texts
	script, size string
	stdin        io.Reader // after head
	stdout       io.Writer
	stderr       io.Writer
}

func readCommand(session sshd.Session) (command, error) {
	input := bufio.NewReader(session)
	c := command{line: session.RawCommand(), stdin: input, stdout: session, stderr: session.Stderr()}
	if !strings.Contains(c.line, " epoq-run-") {
		return c, nil
	}
	for _, field := range []*string{new(string), &c.script, &c.size} {
		text, err := input.ReadString(0)
		if err != nil {
			return c, err
		}
		c.head, *field = c.head+text, strings.TrimSuffix(text, "\x00")
	}
	return c, nil
}

func (d *Director) runCommand(m *machine, on *line, session sshd.Session) (exitCode int) {
	c, err := readCommand(session)
	if err != nil {
		return codeNotRun
	}
	var f *fault
	var answer func(Script) int
	var script Script
	var open bool
	d.locked(func() {
		if open = d.ctx.Err() == nil; open {
			d.running.Add(1)
		}
		f, answer = d.matchFault(SSHCommand, m.dep.name, cmp.Or(c.script, c.line)), d.machines.answer
		script = Script{Deployment: m.dep.name, Group: m.group, Index: m.index, User: session.User(), Data: strings.Join(m.diskContents(), ",")}
	})
	if !open {
		return codeNotRun
	}
	defer d.running.Done()

	on.silent.Store(f.Hold)
	if f.Drop {
		counter := &cutter{conn: on, limit: f.CutAfter}
		c.stdin, c.stdout = cutReader{c.stdin, counter}, cutWriter{c.stdout, counter}
		defer func() { _ = on.Close() }()
	}
	if answer != nil {
		var finished func()
		script.Context, finished = d.trackScript(m, session)
		defer finished()
		return c.answerWith(answer, script)
	}
	if exitCode, err = d.runInShell(session.Context(), m, c); err != nil {
		fmt.Fprintln(c.stderr, err)
		return codeNotRun
	}
	return exitCode
}

// trackScript returns the context of a command that a function answers. If the command is the one that ends the user's scripts, it does that.
func (d *Director) trackScript(m *machine, session sshd.Session) (_ context.Context, finished func()) {
	ctx, end := context.WithCancel(session.Context())
	d.mu.Lock()
	defer d.mu.Unlock()
	if strings.HasSuffix(session.RawCommand(), " epoq-end") {
		for other, endOther := range m.scripts {
			if other.User() == session.User() {
				endOther()
			}
		}
	}
	m.scripts = with(m.scripts, session, end)
	return ctx, func() {
		end()
		d.locked(func() { delete(m.scripts, session) })
	}
}

// answerWith does what the client's program does around a script. Any other command does nothing.
func (c command) answerWith(answer func(Script) int, s Script) (exitCode int) {
	if c.head == "" {
		return 0
	}
	s.Text, s.Stdin, s.Stdout, s.Stderr = c.script, c.stdin, c.stdout, c.stderr
	if c.size == "" {
		return answer(s)
	}
	size, err := strconv.ParseInt(c.size, 10, 64)
	if err != nil {
		return codeNotRun
	}
	input := &sizedReader{Reader: c.stdin, left: size}
	s.Stdin, s.Stdout = input, io.Discard
	if exitCode = answer(s); input.left == 0 {
		fmt.Fprintln(c.stdout, "all read")
	}
	return exitCode
}

type sizedReader struct {
	io.Reader
	left int64
}

func (r *sizedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.left -= int64(n); err != nil && r.left != 0 {
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// runInShell does as sshd does: a command gets a session of its own, and no
// signal when the connection ends. Only its pipes are closed.
func (d *Director) runInShell(connection context.Context, m *machine, c command) (exitCode int, err error) {
	var shell *exec.Cmd
	d.locked(func() {
		d.updateMachines()
		err = d.furnish(m)
		shell = exec.CommandContext(d.ctx, "bash", "--norc", "-c", m.localize(c.line))
		shell.Env, shell.Dir, c.head = d.environment(m), m.dir+"/home", m.localize(c.head)
	})
	if err != nil {
		return 0, err
	}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	stdin, inErr := shell.StdinPipe()
	stdout, outErr := shell.StdoutPipe()
	stderr, errErr := shell.StderrPipe()
	if err := cmp.Or(inErr, outErr, errErr); err != nil {
		return 0, err
	}
	if err := shell.Start(); err != nil {
		return 0, err
	}
	defer context.AfterFunc(connection, func() { _, _, _ = stdin.Close(), stdout.Close(), stderr.Close() })()
	go func() {
		_, _ = io.Copy(stdin, io.MultiReader(strings.NewReader(c.head), c.stdin))
		_ = stdin.Close()
	}()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(c.stdout, stdout) })
	copying.Go(func() { _, _ = io.Copy(c.stderr, stderr) })
	copying.Wait()
	if err := shell.Wait(); shell.ProcessState == nil {
		return 0, err
	}
	if status := shell.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return shell.ProcessState.ExitCode(), nil
}

// A cutter closes a connection once some bytes of a command's input and output have passed.
type cutter struct {
	conn   net.Conn
	limit  int64
	passed atomic.Int64
}

// allow returns how many of n more bytes pass.
func (c *cutter) allow(n int) int {
	over := c.passed.Add(int64(n)) - c.limit
	return n - int(min(max(over, 0), int64(n)))
}

type cutReader struct {
	io.Reader
	*cutter
}

func (r cutReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if allowed := r.allow(n); allowed < n {
		_ = r.conn.Close()
		return allowed, net.ErrClosed
	}
	return n, err
}

type cutWriter struct {
	io.Writer
	*cutter
}

func (w cutWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p[:w.allow(len(p))])
	if n < len(p) {
		_ = w.conn.Close()
		return n, net.ErrClosed
	}
	return n, err
}
