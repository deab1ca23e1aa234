package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/transfer"
)

// ErrUnwanted is why a transfer is stopped that is out of time, or that its operation needs no more.
var ErrUnwanted = errors.New("it is no longer asked for")

var errNoAccess = errors.New("the instance cannot be made ready")

var (
	noStore = checks.Failure{
		Reason: "the service has nowhere to keep backups." + checks.AskOperator,
		Detail: "Add backups.store and backups.keys to the pipeline's configuration.",
	}
	interrupted = checks.Failure{Reason: "the pipeline that did the work was stopped. Try again."}
)

// A TransferResult is how a transfer has ended.
type TransferResult struct {
	failure  checks.Failure
	output   string
	exitCode *int
	// changed says that the data has been changed, even if the claim does not show that.
	changed bool
	// leftOver says that a user of the database or a half upload may be left, and leftOnMachines that something may be left there.
	leftOver, leftOnMachines bool
}

// NeedsCleanUp reports whether the transfer may have left something.
func (r TransferResult) NeedsCleanUp() bool { return r.leftOver || r.leftOnMachines }

// after returns the result of work that has followed some other.
func (r TransferResult) after(first TransferResult) TransferResult {
	r.output = first.output + r.output
	r.leftOver, r.leftOnMachines = r.leftOver || first.leftOver, r.leftOnMachines || first.leftOnMachines
	return r
}

// CleanedUp returns the result after the last try at a clean-up. What may keep the instance from its work makes it a failure.
func (r TransferResult) CleanedUp(err error) TransferResult {
	r.leftOver, r.leftOnMachines = false, false
	if err == nil {
		return r
	}
	r.output += "The clean-up afterwards failed; the pipeline's log says what may be left.\n"
	unclean, is := errors.AsType[*transfer.CleanUpError](err)
	hinders := is && slices.ContainsFunc(unclean.Left, func(left transfer.Left) bool { return left.What != transfer.User })
	if hinders && !r.failure.Fails() {
		r.failure.Reason = "its work is done, but the instance may still be locked." + checks.AskOperator
	}
	return r
}

// Verdict returns the result for a claim, which shows whether any data has been changed.
func (r TransferResult) Verdict(claim completion.Report) Verdict {
	if r.changed {
		claim.Extent = completion.Partial
	}
	v := verdict(Succeed, claim)
	v.Entry.Extent = ""
	if f := r.failure; f.Fails() {
		if claim.Extent == completion.Partial {
			f.Reason = "it stopped half way, so the data may be incomplete: " + f.Reason
		}
		v = Failed(claim, f)
	}
	v.Entry.ExitCode, v.Entry.Output = r.exitCode, r.output
	return v
}

// transferReasons are what a tenant is told of an error.
var transferReasons = []struct {
	is     error
	reason string
}{
	{backups.ErrEmpty, "it gave no data."},
	{backups.ErrFull, "the store of backups is full."},
	{backups.ErrUnreachable, "the store of backups cannot be reached."},
	{backups.ErrDenied, "the store of backups refuses the service."},
	{backups.ErrWrongKey, "the service lacks the key to the backup."},
	{backups.ErrDamaged, "the backup is damaged."},
	{backups.ErrNewerFormat, "the backup needs a newer version of the service."},
	{backups.ErrNotFound, "the backup does not exist any more."},
	{errForeign, "the backup is not this instance's."},
	{errRepeated, "it may have been done already, so it was not done again."},
	{errNoCommands, "the backup was made in a way that the service cannot restore any more."},
	{errNoAccess, "the instance's database or its passwords cannot be reached."},
	{transfer.ErrNoMachine, "the machine that holds the data cannot be found."},
	{transfer.ErrNoScripts, "the instance has no scripts for backups."},
	{transfer.ErrMetadata, "the instance's scripts for backups cannot be used."},
	{transfer.ErrMismatch, "the backup does not fit the instance's machines."},
	{transfer.ErrLeftover, "another backup or restore is at work on the instance, or has left its files."},
	{director.ErrInputUnread, "the command did not read all of the backup."},
	{director.ErrSSHLogin, "the instance's machine cannot be reached."},
	{director.ErrCut, "the connection to the instance's machine was cut."},
	{director.ErrUnavailable, "the director cannot be reached."},
}

// failed returns the result of a transfer that has ended with an error.
func (t Transfer) failed(ctx context.Context, access backups.Access, err error) TransferResult {
	result := TransferResult{leftOver: true}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrUnwanted):
		result.failure = checks.Failure{Reason: "it timed out or was withdrawn, and was stopped."}
		return result
	case cause != nil:
		result.failure = interrupted
		return result
	}
	result.failure = failureOfTransfer(errors.Join(err, access.Trouble))
	if exit, exited := errors.AsType[*director.ExitError](err); exited {
		result.failure.Reason = fmt.Sprintf("a command on the instance's machine exited with code %d.", exit.Code)
		result.exitCode, result.output = &exit.Code, t.quotable(ctx, access, exit.Stderr)
	}
	return result
}

func failureOfTransfer(err error) checks.Failure {
	if errors.As(err, new(*director.ScopeError)) {
		return checks.LacksScope(err)
	}
	f := checks.Failure{Reason: "it could not be done." + checks.AskOperator, Detail: err.Error()}
	if refused, is := errors.AsType[*director.RefusedError](err); is {
		f.Quoted = refused.Description
	}
	for _, known := range transferReasons {
		if errors.Is(err, known.is) {
			f.Reason = known.reason + checks.AskOperator
			break
		}
	}
	return f
}

// quotable returns what a command has printed, as it may be kept.
func (t Transfer) quotable(ctx context.Context, access backups.Access, printed string) string {
	if printed == "" {
		return ""
	}
	secrets, err := t.secrets(ctx, t.run)
	if err != nil {
		return t.source.LeftOut(t.run, err, "An operator can run the command by hand to see it.")
	}
	if printed = secrets.Apply(printed); access.Redact != nil {
		return access.Redact(ctx, printed)
	}
	return printed
}
