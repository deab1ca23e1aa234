package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates/record"
)

const reloads = `<noscript><meta http-equiv="refresh" content="5; url=/dashboard/i1">`

// withBackups returns a developer of the instance i1, whose service offers Epoq's backups.
func withBackups(t *testing.T) user {
	s := newSite(t, shape{backups: true})
	s.create(s.paris, "i1", "orders", "")
	return s.as(foundation.Developer, "i1")
}

func (s *site) storesBackup() string {
	s.Pass(time.Second)
	return s.StoreBackup(s.catalog, "i1").ID
}

func (u user) confirmation(backup string, pairs ...string) form {
	u.T.Helper()
	return u.open("i1/backups/"+backup).Is(http.StatusOK).form("Replace the data", append([]string{"confirm", "orders"}, pairs...)...)
}

func TestBackupsAreListedNewestFirst(t *testing.T) {
	u := withBackups(t)
	u.Lacks(u.open("i1").Is(http.StatusOK, "There are no backups yet").Text, "Run backup", "Run restore", reloads)
	var want []string
	for range 250 {
		want = slices.Insert(want, 0, u.storesBackup())
	}
	var shown page
	u.Eventually("the store has answered", func() bool {
		shown = u.open("i1")
		return strings.Contains(shown.Text, "245 older")
	})
	var got []string
	for _, link := range regexp.MustCompile(`href="/dashboard/i1/backups/([^"]+)"`).FindAllStringSubmatch(shown.Is(http.StatusOK, "4 B", "On schedule").Text, -1) {
		got = append(got, link[1])
	}
	if !slices.Equal(got, want) {
		t.Errorf("the page has %d backups: %v", len(got), got)
	}
}

func TestATenantsBackupIsFollowedAndNamed(t *testing.T) {
	u := withBackups(t)
	backUp := u.open("i1").form("Back up now")
	u.Lacks(u.everywhere(backUp).Is(http.StatusOK, "Backup: pending", "asked for already", reloads).Text, "Back up now")
	u.Lacks(u.open("i1?still").Is(http.StatusOK, "Backup: pending").Text, reloads)
	u.ReportRun("i1", completion.Succeeded)
	runs := u.Runs("i1").Requests
	u.Lacks(u.open("i1").Is(http.StatusOK, "Backup: succeeded", backups.NewID(runs[0].Requested, runs[0].Token("i1"))).Text, reloads)
	if len(runs) != 1 {
		t.Fatalf("the runs are %+v", runs)
	}

	u.submit(u.open("i1").form("Back up now"))
	u.FailRun("i1", "the store of backups is full.", "no room in s3://secret-bucket")
	u.Lacks(u.open("i1").Is(http.StatusOK, "The latest backup failed", "is full", "Back up now").Text, "secret-bucket")
	u.open("i1/backups/"+u.storesBackup()).Is(http.StatusOK, "the one that comes first may fail too")
}

func TestATenantsRestoreHappensOnceAndIsFollowedToItsEnd(t *testing.T) {
	u := withBackups(t)
	older, newer := u.storesBackup(), u.storesBackup()
	u.open("i1/backups/"+older).Is(http.StatusOK, "will be lost", older)
	restore, staleTab, staleSkip := u.confirmation(older), u.confirmation(newer), u.confirmation(older, "skip_backup", "true")
	u.unchanged(func() {
		u.submit(u.confirmation(older, "confirm", "order", "skip_backup", "true")).Is(http.StatusBadRequest, "not the instance&#39;s name", `value="order"`, " checked")
		u.submit(u.open("i1").form("Back up now", "extension", "restore")).Is(http.StatusNotFound)
		u.submit(form{u.url + "/dashboard/i1/backups/latest", restore.values}).Is(http.StatusNotFound)
	})
	u.Lacks(u.everywhere(restore).Is(http.StatusOK, "Restore: pending", older, reloads).Text, "Restore…")
	u.FailRun("i1", "the backup that comes first failed", "")
	u.unchanged(func() {
		u.submit(restore).Is(http.StatusOK, "Restore: failed", "changed nothing", "asked for already")
		u.submit(staleTab).Is(http.StatusConflict, "Something has changed", `value="orders"`)
		u.submit(staleSkip).Is(http.StatusConflict, "Something has changed", " checked")
	})

	u.submit(u.confirmation(older, "skip_backup", "true")).Is(http.StatusOK, "Restore: pending")
	runs := u.Runs("i1").Requests
	if want := (record.Transfer{Kind: record.Restore, From: record.BackupRef{InstanceID: "i1", ID: older}, SkipBackup: true}); len(runs) != 2 || runs[0].Transfer.SkipBackup || runs[1].Transfer != want {
		t.Fatalf("the runs are %+v", runs)
	}
	const half = "The data may be incomplete"
	u.FailRestoreHalfWay("i1")
	u.Lacks(u.open("i1").Is(http.StatusOK, half, "Restore it again").Text, "changed nothing")
	u.submit(u.open("i1").form("Back up now"))
	u.ReportRun("i1", completion.Succeeded)
	u.Edit(brokertest.ServiceFile, "backups: {tenants: true}", "backups: true")
	u.Lacks(u.open("i1").Is(http.StatusOK, half, "operator to restore it").Text, "/backups/")
	u.open("i1/backups/" + older).Is(http.StatusNotFound)
	u.Edit(brokertest.ServiceFile, "backups: true", "backups: {tenants: true}")

	u.submit(u.confirmation(newer)).Is(http.StatusOK, half, "Restore: pending")
	u.ReportRun("i1", completion.Succeeded)
	u.Lacks(u.open("i1").Is(http.StatusOK, "Restore: succeeded").Text, half, reloads)
}

func TestOnlyADeveloperRestoresAndOnlyTheInstancesOwnData(t *testing.T) {
	u := withBackups(t)
	u.create(u.paris, "i2", "other", "")
	own := u.storesBackup()
	u.Pass(time.Second)
	foreign, restore, backUp := u.StoreBackup(u.catalog, "i2").ID, u.confirmation(own), u.open("i1").form("Back up now")
	u.unchanged(func() {
		auditor := u.as(foundation.Auditor, "i1")
		u.Lacks(auditor.open("i1").Is(http.StatusOK, own).Text, "Back up now", "/backups/", foreign)
		auditor.open("i1/backups/" + own).Is(http.StatusForbidden)
		auditor.submit(restore).Is(http.StatusForbidden)
		auditor.submit(backUp).Is(http.StatusForbidden)
		u.submit(form{u.url + "/dashboard/i1/backups/" + foreign, restore.values}).Is(http.StatusBadRequest, "has no backup", "Back to the instance")
	})
	u.WithChildren("parent: {services: [db], scope: organization}")
	u.unchanged(func() {
		u.Lacks(u.open("i1").Is(http.StatusOK, own, "only its operator can restore").Text, "/backups/")
		u.submit(restore).Is(http.StatusConflict, "only its operator can restore")
	})
}

func TestAChildOnItsParentHasItsOwnBackups(t *testing.T) {
	s := withChild(t)
	s.Set(`database: {driver: mysql, host: db.example.com, name: app, tls: false, admin: {username: epoq, password: ((admin_password))}}
backups: {machine: db/first, backup: "dump ((database.name))", restore: "load ((database.name))"}`)
	s.Edit(brokertest.ChildFile, "dashboard: true", "dashboard: true\nbackups: {tenants: true}")
	s.catalog = s.BackupStore()
	s.start(firstKey)
	parents := s.storesBackup()
	s.Pass(time.Second)
	own, u := s.StoreBackup(s.catalog, "i2").ID, s.as(foundation.Developer, "i2")
	s.Lacks(u.open("i2").Is(http.StatusOK, own, "Back up now").Text, parents)
	u.submit(u.open("i2/backups/"+own).form("Replace the data", "confirm", "schema")).Is(http.StatusOK, "Restore: pending")
}

func TestAStoreThatCannotBeReadIsNotEmpty(t *testing.T) {
	u := withBackups(t)
	damaged, whole := u.storesBackup(), u.storesBackup()
	descriptions, err := filepath.Glob(filepath.Join(u.store, "*", damaged, "*.json*"))
	u.Must(err)
	u.Must(os.WriteFile(descriptions[0], []byte("{"), 0o600))
	u.start(firstKey)
	u.Lacks(u.open("i1").Is(http.StatusOK, "may lack some", whole).Text, u.store)
	u.confirmation(whole)

	answer := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-answer
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(slow.Close)
	key, err := age.GenerateHybridIdentity()
	u.Must(err)
	u.catalog, err = backups.Open(backups.Options{
		Store: backups.StoreOptions{URL: "s3://bucket", Endpoint: slow.URL, Region: "here", AccessKey: "a", SecretKey: "b"}, Keys: []string{key.String()},
	})
	u.Must(err)
	u.start(firstKey)
	late := u.open("i1")
	close(answer)
	u.Lacks(late.Is(http.StatusOK, "slow to answer", "Save the window", "Back up now", reloads).Text, "no backups")
	u.Lacks(u.open("i1").Is(http.StatusOK, "cannot be listed").Text, "no backups", "127.0.0.1")
}
