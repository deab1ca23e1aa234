package transfer

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
)

// dumpName is that of the only part of a backup by commands.
const dumpName = "dump"

func (v *visit) backUpWithCommand(ctx context.Context, to *backups.Upload) error {
	m, err := v.enterChosen(ctx)
	if err != nil {
		return err
	}
	v.begin("backing up")
	return to.Put(ctx, backups.Part{Name: dumpName, Group: m.Group, Index: m.Index}, func(w io.Writer) error {
		return m.run(ctx, "the backup command", director.Script{Text: v.Commands.Backup, Output: w})
	})
}

func (v *visit) restoreWithCommand(ctx context.Context, from source, changing func() error) error {
	if len(from.Parts) != 1 {
		return fmt.Errorf("%w: it has %d parts, and a restore command reads one", ErrMismatch, len(from.Parts))
	}
	m, err := v.enterChosen(ctx)
	if err != nil {
		return err
	}
	// There are none to end. This proves the login and sudo while nothing has changed.
	if err := m.user.EndScripts(ctx); err != nil {
		return fmt.Errorf("trying SSH to %s: %w", m, err)
	}
	part := from.Parts[0]
	data, err := from.catalog.Read(ctx, from.Backup, part)
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	if err := changing(); err != nil {
		return err
	}
	v.begin("restoring")
	return m.run(ctx, "the restore command", director.Script{Text: v.Commands.Restore, Input: data, InputSize: part.Size})
}

func (v *visit) enterChosen(ctx context.Context) (*machine, error) {
	instances, err := v.Director.Instances(ctx, v.Deployment)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(instances, v.Commands.Machine)
	if err != nil {
		return nil, err
	}
	if err := v.enter(ctx, chosen); err != nil {
		return nil, err
	}
	return v.machines[0], nil
}

// choose returns the instance that [Commands.Machine] means, of those sorted by index. It never
// takes another for one that is down, since that may be a replica that lags, or another shard.
func choose(instances []director.Instance, machine string) (chosen director.Instance, _ error) {
	group, which, _ := strings.Cut(machine, "/")
	var found []director.Instance
	for _, instance := range instances {
		if instance.Group != group {
			continue
		}
		switch which {
		case "", "first", instance.ID, strconv.Itoa(instance.Index):
			found = append(found, instance)
		}
	}
	if len(found) == 0 {
		return chosen, fmt.Errorf("%w: the deployment has no instance %s", ErrNoMachine, machine)
	}
	if which == "" && len(found) > 1 {
		return chosen, fmt.Errorf("%w: %s has %d instances, so backups.machine must name one, such as %[2]s/first", ErrNoMachine, group, len(found))
	}
	if !found[0].HasVM {
		return chosen, errNoVM(found[0])
	}
	return found[0], nil
}

func errNoVM(instance director.Instance) error {
	return fmt.Errorf("%w: the instance %s/%d has no VM", ErrNoMachine, instance.Group, instance.Index)
}
