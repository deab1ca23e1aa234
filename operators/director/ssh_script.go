package director

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The programs that run on a machine. Each is tree.bash and one of the others.
var (
	//go:embed scripts/tree.bash
	treeProgram string
	//go:embed scripts/run.bash
	runProgram string
	//go:embed scripts/end.bash
	endProgram string
)

// loader is all that a list of processes and sudo's log show, with a label after it.
// It reads a program from its input, up to a NUL.
const loader = `sudo -n bash -c 'IFS= read -r -d "" program && eval "$program"' `

// ErrInputUnread means that a script exited with 0 before the end of its input.
var ErrInputUnread = errors.New("it exited with 0 without reading all of its input")

// An ExitError means that a script ended with a code other than 0.
type ExitError struct {
	Code int
	// Stderr is the end of what it printed there. It may hold secrets, so the message leaves it out.
	Stderr string
}

func (e *ExitError) Error() string { return fmt.Sprintf("it exited with %d", e.Code) }

// A Script is a text for bash, which runs it as root with errexit and pipefail.
type Script struct {
	// Text may hold secrets. It travels in the connection's data, and never as an argument or a file.
	Text string
	// Input, if any, must give InputSize bytes. The script sees its input end only after all of
	// them, and only if Input itself has ended with no error. Otherwise it is killed.
	Input     io.Reader
	InputSize int64
	// Output, if any, takes the standard output of a script that has no Input.
	Output io.Writer
}

// Run runs a script on a connection of its own. It returns nil only if the script has read all its
// input, has exited with 0, and all its output has arrived.
//
// The script has ended after an [*ExitError] or [ErrInputUnread], and has not begun after
// [ErrSSHLogin]. The other errors are [ErrCut], the context's, and those of Input and Output. After
// them the machine kills the script as soon as it notices, and [SSHUser.EndScripts] makes sure.
func (u *SSHUser) Run(ctx context.Context, s Script) error {
	if strings.Contains(s.Text, "\x00") {
		return errors.New("the script holds a NUL character, which bash cannot read")
	}
	if s.Input == nil {
		return u.execute(ctx, loader+"epoq-run-"+u.label, fields(treeProgram+runProgram, s.Text, ""), s.Output)
	}
	head := fields(treeProgram+runProgram, s.Text, strconv.FormatInt(s.InputSize, 10))
	var verdict tail
	err := u.execute(ctx, loader+"epoq-run-"+u.label, io.MultiReader(head, exactly(s.Input, s.InputSize)), &verdict)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(verdict.String(), "all read\n") {
		return ErrInputUnread
	}
	return nil
}

// EndScripts kills the scripts that a user of this name has started on the machine, with
// all that they have started. That user may have been another process's, and be gone.
func (u *SSHUser) EndScripts(ctx context.Context) error {
	return u.execute(ctx, loader+"epoq-end", fields(treeProgram+endProgram, "epoq-run-"+u.label), nil)
}

// fields returns texts as the programs read them, each with a NUL at its end.
func fields(texts ...string) io.Reader {
	return strings.NewReader(strings.Join(texts, "\x00") + "\x00")
}

// exactly gives the last byte only once input has ended well, since a reader may
// find out no sooner that what it gave was damaged.
func exactly(input io.Reader, size int64) io.Reader {
	allButLast := &io.LimitedReader{R: input, N: max(size-1, 0)}
	return io.MultiReader(allButLast, readerFunc(func(p []byte) (int, error) {
		last, err := io.ReadAll(io.LimitReader(input, 2))
		if err != nil {
			return 0, err
		}
		if allButLast.N > 0 || int64(len(last)) != min(size, 1) {
			return 0, fmt.Errorf("the input is not of the %d bytes that were expected", size)
		}
		return copy(p, last), io.EOF
	}))
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

const tailBytes = 8 << 10

// A tail keeps the end of what is written to it, without the NULs that run.bash sends as its pulse.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, bytes.ReplaceAll(p, []byte{0}, nil)...)
	if excess := len(t.kept) - tailBytes; excess > 0 {
		t.kept, t.cut = t.kept[excess:], true
	}
	return len(p), nil
}

// String leaves out a line whose start is lost, since half a secret cannot be redacted.
func (t *tail) String() string {
	if !t.cut {
		return string(t.kept)
	}
	_, whole, _ := bytes.Cut(t.kept, []byte("\n"))
	return string(whole)
}
