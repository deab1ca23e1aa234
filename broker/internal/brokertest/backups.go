package brokertest

import (
	"io"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
)

// BackupStore returns an empty store, in a directory of its own.
func (w *World) BackupStore() *backups.Catalog { return w.BackupStoreIn(w.T.TempDir()) }

// BackupStoreIn returns a store in a directory, with a new key.
func (w *World) BackupStoreIn(dir string) *backups.Catalog {
	w.T.Helper()
	key, err := age.GenerateHybridIdentity()
	w.Must(err)
	catalog, err := backups.Open(backups.Options{Store: backups.StoreOptions{URL: "file://" + dir}, Keys: []string{key.String()}})
	w.Must(err)
	return catalog
}

// StoreBackup plays a pipeline that stores a backup of an instance now.
func (w *World) StoreBackup(catalog *backups.Catalog, id string) backups.Backup {
	w.T.Helper()
	rec, now := w.Record(id), w.Now()
	upload := catalog.Begin(backups.Backup{
		ID: backups.NewID(now, now.String()), Reason: backups.Scheduled, Method: backups.Commands, Started: now,
		Owner: backups.Owner{InstanceID: id, Deployment: rec.Host(), Service: rec.Service, Platform: rec.Owner, Organization: rec.Organization, Space: rec.Space},
	})
	w.Must(upload.Put(w.T.Context(), backups.Part{Name: "dump"}, func(to io.Writer) error {
		_, err := io.WriteString(to, "rows")
		return err
	}))
	backup, err := upload.Commit(w.T.Context(), now)
	w.Must(err)
	return backup
}

// FailRestoreHalfWay plays a pipeline on an instance's latest run, which is a restore.
func (w *World) FailRestoreHalfWay(id string) {
	w.T.Helper()
	w.failRun(id, completion.Report{Extent: completion.Partial, Reason: "it stopped half way."})
}

// FailRun plays a pipeline whose work on an instance's latest run fails before it has changed anything.
// reason is for the tenant, and detail for the operator.
func (w *World) FailRun(id, reason, detail string) {
	w.T.Helper()
	w.failRun(id, completion.Report{Reason: reason, Detail: detail})
}

func (w *World) failRun(id string, failure completion.Report) {
	w.T.Helper()
	runs := w.Runs(id)
	failure.Epoq, failure.Action, failure.State, failure.At = runs.Last, completion.Run, completion.Failed, w.Now()
	report, err := completion.RunReport{Report: failure}.Encode()
	w.Must(err)
	w.Write(w.Secrets, runs.ReportPath(runs.Last), string(report))
}
