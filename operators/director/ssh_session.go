package director

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

var (
	// ErrSSHLogin means that the machine could not be reached, showed the wrong host key or refused the user.
	ErrSSHLogin = errors.New("could not log in to the machine")
	// ErrCut means that the connection broke or went silent while a script ran.
	ErrCut = errors.New("the connection to the machine was cut")
)

const (
	// loginTimeout is long enough for an sshd that waits for a reverse lookup in DNS.
	loginTimeout = time.Minute
	// keepalive is the time between two pings. The answer may queue behind megabytes of data, so it has more.
	keepalive, patience = 15 * time.Second, time.Minute
)

// execute runs a command on a new connection. Whatever goes wrong ends the context with
// its cause, which closes the connection and so releases every goroutine.
func (u *SSHUser) execute(ctx context.Context, command string, input io.Reader, output io.Writer) error {
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer fail(nil)

	client, err := u.logIn(ctx)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", ErrSSHLogin, u.address, err)
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	running.Go(func() { keepAlive(waiting, client, fail) })
	session, err := client.NewSession()
	if err != nil {
		return cut(ctx)
	}
	stdin, err := session.StdinPipe()
	if err != nil {
		return err
	}
	var stderr tail
	session.Stderr = &stderr
	if output != nil {
		session.Stdout = failingWriter{output, fail}
	}
	if err := session.Start(command); err != nil {
		return cut(ctx)
	}
	running.Go(func() {
		// A write fails when the command has ended or the connection is cut, and Wait tells which.
		if _, err := io.Copy(stdin, failingReader{input, fail}); err == nil {
			_ = stdin.Close()
		}
	})

	err = session.Wait()
	stopWaiting()
	if exit, exited := errors.AsType[*ssh.ExitError](err); exited && ctx.Err() == nil {
		return &ExitError{Code: exit.ExitStatus(), Stderr: stderr.String()}
	}
	// sshd may send the exit code before the last of the output, and Wait takes a cut
	// between the two for a good end. Only a connection that still answers has delivered all.
	if err != nil || !answers(client, fail) {
		return cut(ctx)
	}
	return nil
}

// cut returns why a connection has ended early.
func cut(ctx context.Context) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return ErrCut
}

// logIn returns a connection that closes when ctx ends.
func (u *SSHUser) logIn(ctx context.Context) (*ssh.Client, error) {
	conn, err := u.client.DialContext(ctx, "tcp", u.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client, err := handshake(conn, u.address, u.config, loginTimeout)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return client, err
}

// keepAlive notices a connection that has died without a word, and keeps firewalls from dropping a quiet one.
func keepAlive(ctx context.Context, client *ssh.Client, fail context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(keepalive):
		}
		if !answers(client, fail) {
			return
		}
	}
}

// answers pings the server, and fails the connection if it stays silent.
func answers(client *ssh.Client, fail context.CancelCauseFunc) bool {
	giveUp := time.AfterFunc(patience, func() { fail(fmt.Errorf("%w: no answer in %s", ErrCut, patience)) })
	defer giveUp.Stop()
	return ping(client) == nil
}

func ping(client *ssh.Client) error {
	_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

type failingReader struct {
	io.Reader
	fail context.CancelCauseFunc
}

func (r failingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		r.fail(err)
	}
	return n, err
}

type failingWriter struct {
	io.Writer
	fail context.CancelCauseFunc
}

func (w failingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		w.fail(err)
	}
	return n, err
}
