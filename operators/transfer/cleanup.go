package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/operators/director"
)

// A Remnant is a kind of thing that a job can leave on a machine.
type Remnant string

// The remnants, from the worst to the least.
const (
	RunningCommand Remnant = "a running command"
	Lock           Remnant = "a BBR lock"
	Artifacts      Remnant = artifactRoot
	User           Remnant = "an SSH user"
)

// Left is something that may still be on a machine.
type Left struct {
	Machine string // "group/index"
	What    Remnant
}

// A CleanUpError says what a job could not remove. [Job.CleanUp] tries again.
type CleanUpError struct {
	Left []Left
	// Cause is why. Failure is that of the backup or restore itself, and nil if that succeeded.
	Cause, Failure error
}

func (e *CleanUpError) Error() string {
	var left []string
	for _, l := range e.Left {
		left = append(left, fmt.Sprintf("%s on %s", l.What, l.Machine))
	}
	text := fmt.Sprintf("the clean-up failed, and may have left %s: %v", strings.Join(left, ", "), e.Cause)
	if e.Failure == nil {
		return text
	}
	return fmt.Sprintf("%v; then %s", e.Failure, text)
}

// Unwrap returns Failure, so that Cause is never taken for the reason why a backup or restore failed.
func (e *CleanUpError) Unwrap() error { return e.Failure }

// Split takes apart an error of [Job.Backup] or [Job.Restore]. If failure is nil, the work
// is done whatever was left. The message of left does not repeat the failure.
func Split(err error) (left *CleanUpError, failure error) {
	if unclean, is := errors.AsType[*CleanUpError](err); is {
		return &CleanUpError{Left: unclean.Left, Cause: unclean.Cause}, unclean.Failure
	}
	return nil, err
}

// CleanUp is for the worker that takes over from one that was killed, with the same Token. It ends the
// job's commands, runs the unlocks that are due, and removes the job's directories and SSH users.
// It touches nothing of another job or of bbr, and is safe to repeat.
//
// Of Commands it reads only Machine. With nil it cleans every machine but those of errands and Windows, which suits either method.
// Once it has found the machines, its error is a [*CleanUpError].
func (j Job) CleanUp(ctx context.Context) error {
	if j.Token == "" {
		return errNoToken
	}
	instances, err := j.mayHaveVisited(ctx)
	if errors.Is(err, director.ErrNotFound) {
		return nil // the machines have gone with the deployment
	}
	if err != nil {
		return err
	}
	v := &visit{Job: j}
	for _, instance := range instances {
		v.machines = append(v.machines, &machine{Instance: instance})
	}
	var unreached leftovers
	// The key of the old user died with its worker, and an agent will not make a user twice.
	_ = each(v.machines, func(m *machine) error {
		m.mayRun.Store(true)
		m.mayHoldFiles.Store(j.Commands == nil)
		err := j.Director.RemoveSSHUser(ctx, j.Deployment, m.Instance, j.userName())
		if err == nil {
			m.user, err = j.Director.AddSSHUser(ctx, j.Deployment, m.Instance, j.userName())
		}
		return unreached.note(err, m, m.remnants()...)
	})
	left := v.cleanUp(ctx)
	left.found, left.causes = append(unreached.found, left.found...), append(unreached.causes, left.causes...)
	return left.after(nil)
}

func (j Job) mayHaveVisited(ctx context.Context) ([]director.Instance, error) {
	instances, err := j.Director.Instances(ctx, j.Deployment)
	if err != nil {
		return nil, err
	}
	if j.Commands != nil {
		chosen, err := choose(instances, j.Commands.Machine)
		if errors.Is(err, ErrNoMachine) {
			return nil, nil
		}
		return []director.Instance{chosen}, err
	}
	manifest, err := j.readManifest(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(manifest.withScripts(instances), func(i director.Instance) bool { return !i.HasVM }), nil
}

// remnants returns what may be on a machine that cannot be cleaned, besides the user.
func (m *machine) remnants() (kinds []Remnant) {
	if m.mayRun.Load() {
		kinds = append(kinds, RunningCommand)
	}
	if m.mayHoldFiles.Load() {
		kinds = append(kinds, Lock, Artifacts)
	}
	return kinds
}

// cleanUp goes as far as it can on each machine, whatever happens on the others.
func (v *visit) cleanUp(ctx context.Context) *leftovers {
	left := &leftovers{}
	if len(v.machines) == 0 {
		return left
	}
	v.begin("cleaning up")
	var mu sync.Mutex
	var withFiles []*machine
	var due []unlock
	_ = each(v.machines, func(m *machine) error {
		if m.user == nil {
			return nil
		}
		if err := m.endScripts(ctx); err != nil || !m.mayHoldFiles.Load() {
			return left.note(err, m, m.remnants()...)
		}
		unlocks, err := v.dueUnlocks(ctx, m)
		if err != nil {
			return left.note(err, m, m.remnants()...)
		}
		mu.Lock()
		defer mu.Unlock()
		withFiles, due = append(withFiles, m), append(due, unlocks...)
		return nil
	})
	_ = v.unlock(ctx, due, func(m *machine, err error) error { return left.note(err, m, Lock) })
	_ = each(withFiles, func(m *machine) error { return left.note(v.removeFiles(ctx, m), m, Artifacts) })

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), usersTimeout)
	defer cancel()
	_ = each(v.machines, func(m *machine) error {
		if m.refused {
			return nil
		}
		err := v.Director.RemoveSSHUser(ctx, v.Deployment, m.Instance, v.userName())
		if errors.Is(err, director.ErrNotFound) {
			return nil
		}
		return left.note(err, m, User)
	})
	return left
}

func (m *machine) endScripts(ctx context.Context) error {
	if !m.mayRun.Load() {
		return nil
	}
	if err := m.user.EndScripts(ctx); err != nil {
		return fmt.Errorf("ending the commands on %s: %w", m, err)
	}
	m.mayRun.Store(false)
	return nil
}

// leftovers collects what a clean-up could not do.
type leftovers struct {
	mu     sync.Mutex
	found  []Left
	causes []error
}

// note returns err.
func (l *leftovers) note(err error, m *machine, kinds ...Remnant) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.causes = append(l.causes, err)
	for _, kind := range kinds {
		if left := (Left{m.String(), kind}); !slices.Contains(l.found, left) {
			l.found = append(l.found, left)
		}
	}
	return err
}

// after returns the error of work that ended with a failure or with nil, and was followed by this clean-up.
func (l *leftovers) after(failure error) error {
	if len(l.causes) == 0 {
		return failure
	}
	slices.SortStableFunc(l.found, func(a, b Left) int { return strings.Compare(a.Machine, b.Machine) })
	return &CleanUpError{Left: l.found, Cause: errors.Join(l.causes...), Failure: failure}
}
