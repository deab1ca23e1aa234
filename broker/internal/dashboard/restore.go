package dashboard

import (
	"cmp"
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/web"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A confirmation is the page that comes before a restore.
type confirmation struct {
	heading
	Backup backup
	// SeenRun is the id of the latest restore.
	SeenRun string
	// BackupFailure is the latest backup's, which the one before the restore may share.
	BackupFailure *event
	// Typed and SkipBackup are as a form that was refused had them.
	Typed      string
	SkipBackup bool
}

// restorable returns a visit's instance with the extension that restores it, if the visitor may use that.
func (s *Site) restorable(x visit) (subject, *service.Extension, error) {
	t, err := s.look(x)
	if err != nil {
		return t, nil, err
	}
	e := t.transfer(record.Restore)
	if e == nil || !backups.IsID(x.request.PathValue("backup")) {
		return t, nil, noSuchPage
	}
	if !x.Manage {
		return t, nil, onlyReader
	}
	return t, e, t.view.RefuseMixedBackups(t.service)
}

func (s *Site) showRestore(x visit) error { return s.writeRestore(x, nil) }

func (s *Site) writeRestore(x visit, problem *notice) error {
	t, e, err := s.restorable(x)
	if err != nil {
		return s.withWayBack(x, err)
	}
	chosen, err := s.Runs.Archive.Choose(x.request.Context(), t.Record, x.request.PathValue("backup"))
	if err != nil {
		return s.withWayBack(x, err)
	}
	all, err := runs.List(t.view, x.id)
	if len(all) == 0 && err != nil { // one report that cannot be read is no reason to keep a tenant from their data
		return s.withWayBack(x, err)
	}
	sent := x.request.PostForm
	page := confirmation{
		heading: s.headingOf(x, t, &record.Actions{}), Backup: backup{Listed: archive.ForTenant([]backups.Backup{chosen})[0]},
		SeenRun: latestRunID(all, e), BackupFailure: backupFailure(x, t, all), Typed: sent.Get("confirm"), SkipBackup: sent.Has("skip_backup"),
	}
	page.Problem = problem
	web.Write(x.w, cmp.Or(problem, &notice{status: http.StatusOK}).status, restorePage, page)
	return nil
}

// restore serves a confirmation's form.
func (s *Site) restore(x visit) error {
	t, e, err := s.restorable(x)
	if err != nil {
		return s.withWayBack(x, err)
	}
	sent := x.request.PostForm
	order := runs.Order{
		InstanceID: x.id, Extension: e.Name(), User: x.UserID,
		Restore: runs.Restore{Backup: x.request.PathValue("backup"), SkipBackup: sent.Has("skip_backup")},
	}
	var repeat bool
	if err = cmp.Or(t.view.Stale, t.refuseOtherName(sent.Get("confirm"))); err == nil {
		seen, _ := completion.ParseEpoq(sent.Get("seen")) // it is empty before the first restore
		repeat, err = s.Runs.StartOnce(x.request.Context(), order, seen)
	}
	if err != nil {
		return s.writeRestore(x, new(s.noticeOf(x.request, err)))
	}
	x.returnToInstance(repeat, "")
	return nil
}
