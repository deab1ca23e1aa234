package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/operators/director"
)

const (
	// atOnce is how many scripts or SSH tasks run side by side, as in bbr.
	atOnce = 10
	// A job's own clean-up has these times, whatever its context. An unlock may have to start a server.
	machinesTimeout = 10 * time.Minute
	usersTimeout    = 2 * time.Minute
	// maxAnswer bounds the output of a script that is read into memory.
	maxAnswer = 1 << 20
)

// A visit is a job at work, with what it may have to clean up.
type visit struct {
	Job
	// machines are those that may have the job's user.
	machines []*machine
	// backedUp says that every BBR backup script has succeeded, which the unlocks are told.
	backedUp bool
}

type machine struct {
	director.Instance
	user *director.SSHUser // nil until it is set up
	// refused says that the director would not let this client make the user, so there is none to remove.
	refused bool
	// mayRun says that a script was not seen to end, and mayHoldFiles that BBR's directories may exist.
	mayRun, mayHoldFiles atomic.Bool
}

func (m *machine) String() string { return fmt.Sprintf("%s/%d", m.Group, m.Index) }

// userName has the form of those that the bosh CLI makes.
func (j Job) userName() string {
	return fmt.Sprintf("bosh_%x", sha256.Sum256([]byte(j.Token)))[:len("bosh_")+15]
}

var errNoToken = errors.New("the job has no token, so it could not be told from another")

// visit does some work, and then cleans up.
func (j Job) visit(ctx context.Context, work func(*visit) error) error {
	if j.Token == "" {
		return errNoToken
	}
	v := &visit{Job: j}
	v.begin("connecting")
	failure := work(v)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), machinesTimeout)
	defer cancel()
	return v.cleanUp(ctx).after(failure)
}

// enter sets up the job's user on machines.
func (v *visit) enter(ctx context.Context, instances ...director.Instance) error {
	if silent := find(instances, func(i director.Instance) bool { return i.Silent }); silent.Silent {
		return fmt.Errorf("%w: the agent of %s/%d does not answer the director", director.ErrSSHLogin, silent.Group, silent.Index)
	}
	for _, instance := range instances {
		v.machines = append(v.machines, &machine{Instance: instance})
	}
	return each(v.machines, func(m *machine) (err error) {
		m.user, err = v.Director.AddSSHUser(ctx, v.Deployment, m.Instance, v.userName())
		m.refused = errors.Is(err, director.ErrUnauthorized)
		return err
	})
}

// run runs a script, which an error calls by its title.
func (m *machine) run(ctx context.Context, title string, script director.Script) error {
	err := m.user.Run(ctx, script)
	if err == nil {
		return nil
	}
	if mayStillRun(err) {
		m.mayRun.Store(true)
	}
	return fmt.Errorf("%s on %s: %w", title, m, err)
}

func mayStillRun(err error) bool {
	if exit, exited := errors.AsType[*director.ExitError](err); exited {
		return exit.Code > 128 // a signal may have ended only the shell
	}
	return !errors.Is(err, director.ErrSSHLogin) && !errors.Is(err, director.ErrInputUnread)
}

// ask runs a script, and returns its output.
func (m *machine) ask(ctx context.Context, title, script string) (string, error) {
	var output answer
	err := m.run(ctx, title, director.Script{Text: script, Output: &output})
	return output.text.String(), err
}

type answer struct{ text bytes.Buffer }

func (a *answer) Write(p []byte) (int, error) {
	if a.text.Len()+len(p) > maxAnswer {
		return 0, errors.New("it printed more than 1 MiB")
	}
	return a.text.Write(p)
}

// each works on all items side by side, and returns every failure.
func each[T any](items []T, work func(T) error) error {
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error {
			failures[i] = work(item)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// shell formats a script, with each value quoted as one word.
func shell(format string, values ...string) string {
	words := make([]any, len(values))
	for i, value := range values {
		words[i] = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return fmt.Sprintf(format, words...)
}
