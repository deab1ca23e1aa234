package archive_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
)

const latest = `{"backup":"latest"}`

func TestARestoreCanBeUndone(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	s.asks("a", "restore", latest).Is(http.StatusBadRequest, "no backup to restore")
	s.backsUpA()
	s.writes("a", "tuesday")
	for _, body := range []string{"", "{}", `{"backup_id":"latest"}`, `{"backup":"20270101T030000Z-ab12"}`, `{"backup":"../b"}`} {
		s.asks("a", "restore", body).Is(http.StatusBadRequest)
	}

	s.runsOnA("restore", latest, completion.Succeeded, "The restore has succeeded.")
	s.holds("a", "monday")
	before := s.listedOfA()[0]
	s.runsOnA("restore", `{"backup":"latest","skip_backup":true}`, completion.Succeeded)
	s.holds("a", "monday")
	s.runsOnA("restore", `{"backup":"`+before.ID+`","skip_backup":true}`, completion.Succeeded)
	s.holds("a", "tuesday")
	s.stores("a", backups.BeforeRestore, backups.Requested)

	contract := s.Contract("/restore")
	contract.Call("a", http.MethodGet, "/backups", "", "").Is(http.StatusOK, `"size":7`)
	contract.Call("a", http.MethodPost, "/runs", "", latest).Is(http.StatusAccepted)
}

func TestARestoreThatCannotStartChangesNothing(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	id := s.backsUpA()
	s.writes("a", "tuesday")

	fix := s.breaks("backup")
	s.runsOnA("restore", latest, completion.Failed, "the backup that comes first failed", "exited with code 3")
	fix()

	objects, err := filepath.Glob(filepath.Join(s.store, "*", id, "*.zst.age"))
	s.Must(err)
	if len(objects) != 1 {
		t.Fatalf("the parts are %v", objects)
	}
	s.Must(os.Truncate(objects[0], 200))
	s.runsOnA("restore", latest, completion.Failed, "the backup is damaged")
	s.holds("a", "tuesday")
	s.stores("a", backups.Requested)
	s.Lacks(s.findings(), "half-restored", "run-failed")
}

func TestAHalfRestoreShowsUntilOneSucceeds(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	id := s.backsUpA()
	fix := s.breaks("restore")
	s.runsOnA("restore", latest, completion.Failed, "stopped half way")
	s.runsOnA("restore", latest, completion.Failed, "stopped half way")
	s.holds("a", "mo")
	fix()

	// Neither a backup, nor so many requests that the history forgets, ends it.
	s.runsOnA("backup", "", completion.Succeeded, "Old backups are kept")
	s.asks("a", "restore", latest).Is(http.StatusBadRequest, "may hold half", id)
	s.Put("b", brokertest.Parameters(`{"restoreFrom":{"instance":"a"}}`)).Is(http.StatusBadRequest, "may hold half")
	for range 11 {
		run := s.asks("a", "restore", `{"backup":"`+id+`"}`).Is(http.StatusAccepted).Field("id")
		s.Send(http.MethodDelete, extensionPath("a", "restore")+"/runs/"+run, "").Is(http.StatusOK)
	}
	s.Contains(s.findings(), "half-restored", "`epoq backup restore a --backup "+id+"`", "`epoq backup restore a --backup "+id+" --skip-backup`")
	s.runsOnA("restore", `{"backup":"`+id+`"}`, completion.Succeeded)
	s.holds("a", "monday")
	s.Lacks(s.findings(), "half-restored")
}

func TestAFailedBackupIsNotListedAndLeaksNothing(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "")
	s.runsOnA("backup", "", completion.Failed, "it gave no data")
	s.writes("a", "half")
	s.breaks("backup")
	failed := s.runsOnA("backup", "", completion.Failed, `"exit_code":3`, "no room, says")
	generated, _ := s.sim.Credential("/simulator/d_a/admin_password")
	password, _ := generated.Value.(string)
	if password == "" {
		t.Fatal("the deployment has no password")
	}
	s.Lacks(failed.Text+s.Log.String(), password)
	s.stores("a")
	s.Contains(s.findings(), "run-failed")
}

func TestACopyIsOnlyOfOnesOwn(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	from := func(text string) string { return brokertest.Parameters(`{"restoreFrom":` + text + `}`) }
	ofA := from(`{"instance":"a"}`)
	s.Put("b", ofA).Is(http.StatusBadRequest, "no backup to restore")
	s.backsUpA()

	elsewhere := `"space_guid":"s2","context":{"platform":"cloudfoundry","organization_guid":"o1","space_guid":"s2"}`
	unknown := s.Put("b", from(`{"instance":"x"}`)).Is(http.StatusBadRequest).Text
	for _, refused := range []brokertest.Response{s.Put("b", ofA, elsewhere), s.As(brokertest.Paris).Put("b", ofA)} {
		if refused.Is(http.StatusBadRequest).Text != unknown {
			t.Errorf("the answer tells that the instance exists: %s", refused.Text)
		}
	}
	s.As(brokertest.Paris).Send(http.MethodGet, extensionPath("a", "backup")+"/backups", "").Is(http.StatusNotFound)
	for _, malformed := range []string{`"a"`, `{"instance":"a","backups":"latest"}`, `{"instance":"a","backup":3}`, `{}`} {
		s.Put("b", from(malformed)).Is(http.StatusBadRequest, "restoreFrom must be like")
	}

	s.writes("a", "tuesday")
	s.ends("a", s.Delete("a"), completion.Succeeded)
	accepted := s.Put("b", ofA)
	s.Must(s.worker.Once(t.Context()))
	s.Poll("b", accepted.Token(), completion.InProgress, "Restoring the backup")
	s.Bind("b", "early").Is(http.StatusUnprocessableEntity)
	s.ends("b", s.Put("b", ofA), completion.Succeeded)
	s.holds("b", "tuesday")
	s.Put("b").Is(http.StatusConflict)
	s.Patch("b", ofA).Is(http.StatusOK)
	s.Patch("b", from(`{"instance":"b"}`)).Is(http.StatusBadRequest, "only for a create")

	s.breaks("restore")
	s.ends("c", s.Put("c", ofA), completion.Failed, "could not be restored")
	s.ends("c", s.Delete("c"), completion.Succeeded)
	s.stores("c")
}

func TestADeletedInstancesBackupsGoInTime(t *testing.T) {
	s := newSite(t, fileCommands+"\n  keep_after_delete: 40d")
	s.creates("a", "monday")
	s.ends("a", s.Delete("a"), completion.Succeeded)
	s.Pass(39 * 24 * time.Hour) // longer than a record lasts otherwise
	s.settle()
	s.stores("a", backups.Final)

	s.Edit(brokertest.ServiceFile, "40d", "50d")
	s.Pass(2 * 24 * time.Hour)
	_, err := s.Loop().Finish(t.Context())
	s.FailsWith(err, "the backups are kept until")
	s.Pass(10 * 24 * time.Hour)
	_, _ = s.Loop().Finish(t.Context()) // forgetting the record needs more of a director
	s.stores("a")
}
