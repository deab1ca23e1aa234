package dashboard

import (
	"cmp"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// shownBackups is how many a page lists before it folds the rest away.
const shownBackups = 5

// A backupsView is an instance's backups, as tenants see them.
type backupsView struct {
	// Extension takes a backup. SeenRun is the id of its latest run, and Next the next time on its schedule.
	Extension, SeenRun string
	Next               moment
	// Failure is the latest backup's, unless that has succeeded.
	Failure *event

	// Newest and Older are one list, newest first.
	Newest, Older []backup
	// Late says that the store has not answered yet, and Unreadable that the list may lack some or all.
	Late, Unreadable bool
	// NoRestore says why no restore is offered to those who could otherwise make one.
	NoRestore string
}

type backup struct {
	archive.Listed
	// Restore is the address of its confirmation, or empty if that is not offered.
	Restore string
}

func (b backup) At() moment { return inUTC(b.Started) }

var backupReasons = map[backups.Reason]string{
	backups.Requested:         "On request",
	backups.Scheduled:         "On schedule",
	backups.BeforeUpgrade:     "Before an upgrade",
	backups.BeforeDestructive: "Before a change that could lose data",
	backups.BeforeRestore:     "Before a restore",
	backups.Final:             "Before a delete",
}

// Why says why it was taken.
func (b backup) Why() string { return cmp.Or(backupReasons[b.Reason], string(b.Reason)) }

func restorePath(instanceID, backupID string) string {
	return pathOf(instanceID) + "/backups/" + backupID
}

// transfer returns the extension through which tenants back up or restore, or nil.
func (t subject) transfer(kind record.TransferKind) *service.Extension {
	for _, e := range t.extensions() {
		if e.Transfer == kind {
			return e
		}
	}
	return nil
}

// backupsOf returns nil unless the service offers backups to its tenants. idle says that the visitor could start a run now.
func (s *Site) backupsOf(x visit, t subject, all []runs.Run, idle bool) *backupsView {
	e := t.transfer(record.Backup)
	if e == nil || !t.hasData() {
		return nil
	}
	view := &backupsView{Extension: e.Name(), SeenRun: latestRunID(all, e), Next: inUTC(e.NextTick(t.view.Now)), Failure: backupFailure(x, t, all)}
	if err := t.view.RefuseMixedBackups(t.service); err != nil {
		view.NoRestore = s.noticeOf(x.request, err).Text
	}
	preview := s.Backups.Of(x.request.Context(), t.view, t.Record)
	if view.Late, view.Unreadable = preview.Late, preview.Err != nil; view.Unreadable {
		s.Fleet.Log.Warn("a dashboard cannot list all of an instance's backups", "instance", x.id, "error", preview.Err)
	}
	var list []backup
	for _, listed := range archive.ForTenant(preview.Backups) {
		b := backup{Listed: listed}
		if idle && view.NoRestore == "" {
			b.Restore = restorePath(x.id, b.ID)
		}
		list = append(list, b)
	}
	n := min(len(list), shownBackups)
	view.Newest, view.Older = list[:n], list[n:]
	return view
}

// backupFailure returns nil unless the latest backup that came to an end has failed.
func backupFailure(x visit, t subject, all []runs.Run) *event {
	n := slices.IndexFunc(all, func(run runs.Run) bool {
		return run.Transfer == record.Backup && (run.State == completion.Failed || run.State == completion.Succeeded)
	})
	if n < 0 || all[n].State == completion.Succeeded {
		return nil
	}
	return new(eventOfRun(x, t, all[n]))
}

// A halfRestore is one that has left the data half replaced.
type halfRestore struct {
	Backup string
	At     moment
	// Again is the address of its confirmation, or empty if only the operator can restore.
	Again string
}

// halfRestoreOf returns nil if the data is whole. It is told even to tenants who cannot restore.
func halfRestoreOf(t subject) *halfRestore {
	failed, _ := runs.FailedRestore(t.view, t.Record, t.service)
	if failed == nil || !t.hasData() {
		return nil
	}
	half := &halfRestore{Backup: failed.Transfer.From.ID, At: inUTC(failed.Requested)}
	if t.transfer(record.Restore) != nil && failed.Transfer.From.InstanceID == t.Record.InstanceID {
		half.Again = restorePath(t.Record.InstanceID, half.Backup)
	}
	return half
}
