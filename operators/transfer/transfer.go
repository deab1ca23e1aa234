// Package transfer moves a deployment's data into a backup and back, through the director's SSH:
// with a service's own commands, or with the deployment's scripts for BOSH Backup and Restore (BBR).
// It knows no git, and keeps nothing on this machine's disk.
//
// No error quotes a command or its output. Besides the errors of this package, of the director
// and of the store, a caller can find these in one:
//
//   - [*director.ExitError], whose Stderr must be redacted before it is shown;
//   - [director.ErrSSHLogin], [director.ErrCut] and [director.ErrInputUnread];
//   - [backups.ErrEmpty], for a backup with no data.
package transfer

import (
	"context"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
)

// The kinds of failure, for errors.Is. No data has been changed after any of them.
var (
	ErrNoMachine = errors.New("no such machine")
	ErrNoScripts = errors.New("the deployment lacks BBR scripts")
	ErrMetadata  = errors.New("the deployment's BBR scripts cannot be used")
	ErrMismatch  = errors.New("the backup does not fit the deployment")
	ErrLeftover  = errors.New(artifactRoot + " exists, so another backup or restore is running or was killed: " +
		"if none is running, run bbr's backup-cleanup or restore-cleanup on the deployment")
)

// Commands are a service's own way to back up and restore.
type Commands struct {
	// Machine is GROUP/ID, GROUP/INDEX, GROUP/first for the lowest index, or GROUP if that has one instance.
	Machine string
	// Backup writes to standard output, and Restore reads standard input. Both are
	// texts for bash, with their values filled in and quoted, and may hold passwords.
	Backup, Restore string
}

// A Job is one backup or one restore.
type Job struct {
	Director   *director.Client
	Deployment string
	// Token is the job's own. Its SSH user, and all that it leaves on machines, are named after it.
	Token string
	// Commands is nil for BBR's scripts.
	Commands *Commands
	// Progress, if set, is told each stage as it begins, in words that a tenant may see.
	Progress func(stage string)
}

// Method is how the job backs up, and so which backups it can restore.
func (j Job) Method() backups.Method {
	if j.Commands == nil {
		return backups.BBR
	}
	return backups.Commands
}

// Backup puts the parts of a backup, which the caller commits. It cleans up after itself,
// also once ctx has ended. [Split] tells a failed backup from a failed clean-up.
func (j Job) Backup(ctx context.Context, to *backups.Upload) error {
	return j.visit(ctx, func(v *visit) error {
		if j.Commands == nil {
			return v.backUpWithBBR(ctx, to)
		}
		return v.backUpWithCommand(ctx, to)
	})
}

// Restore restores a backup that the caller has verified. It checks all that it can first, calls changing
// just before it first changes data, and stops if that fails. It cleans up as [Job.Backup] does.
func (j Job) Restore(ctx context.Context, from *backups.Catalog, b backups.Backup, changing func() error) error {
	if b.Method != j.Method() {
		return fmt.Errorf("%w: it was made with %s, and the service restores with %s", ErrMismatch, b.Method, j.Method())
	}
	source := source{from, b}
	return j.visit(ctx, func(v *visit) error {
		if j.Commands == nil {
			return v.restoreWithBBR(ctx, source, changing)
		}
		return v.restoreWithCommand(ctx, source, changing)
	})
}

// A source is a backup that is being restored.
type source struct {
	catalog *backups.Catalog
	backups.Backup
}

func (j Job) begin(stage string) {
	if j.Progress != nil {
		j.Progress(stage)
	}
}
