package doctor_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestTheConsoleShowsBackupsTheirFailuresAndTheirCopies(t *testing.T) {
	w, dir := brokertest.NewWorld(t), t.TempDir()
	catalog := w.BackupStoreIn(dir)
	w.Set("backups: true")
	f := follower{w.Idle(withConsole, func(o *broker.Options) { o.Backups = catalog })}
	f.Ready("i1", brokertest.Named("orders"))
	f.reads(firstPage, "Last backupnone")
	var ids []string
	for range 10 {
		f.Pass(time.Second)
		ids = append(ids, f.StoreBackup(catalog, "i1").ID)
	}
	text := f.reads(firstPage, "2 older", "4 B", ids[0], ids[9])
	if strings.Index(text, ids[9]) > strings.Index(text, ids[8]) {
		t.Errorf("the newest is not first:\n%s", text)
	}
	backUp(f.Replica, completion.Succeeded)
	f.reads(firstPage, "The backup has succeeded. "+shown(f.Replica, "i1").LastBackup.Backup)

	const cause = "s3://bucket answers 507"
	run := f.BackupID("i1")
	f.FailRun("i1", "the store of \x1b[1mbackups\x1b[0m is full.", "\x1b[31;1m"+cause+"\x1b[0m\x1b[K")
	for _, page := range []string{"/ui/", firstPage} {
		f.Lacks(f.reads(page, "the store of backups is full", cause, "`epoq backup run i1 --wait`"), "U+001B", "[0m")
	}
	f.reads("/ui/instances", "ready run failed")
	f.Lacks(f.Send(http.MethodGet, brokertest.InstancePath("i1")+"/extensions/backup/runs/"+run, "").Is(http.StatusOK).Text, cause)

	f.Put("i2", brokertest.Named("again"), brokertest.Parameters(`{"restoreFrom":{"instance":"i1","backup":"latest"}}`)).Token()
	f.reads("/ui/instances/i2", "Copy oforders"+ids[9])
	drill, err := f.Broker.Instances.StartDrill(t.Context(), "i1", ids[0])
	f.Must(err)
	f.reads("/ui/instances/"+drill.InstanceID, "Drill oforders"+ids[0])
	f.reads("/ui/instances", "again copy", drill.InstanceID+" drill")

	descriptions, err := filepath.Glob(filepath.Join(dir, "i1", ids[9], "*.json*"))
	f.Must(err)
	f.Must(os.WriteFile(descriptions[0], []byte("{"), 0o600))
	f.reads(firstPage, "The store cannot be read whole", ids[8])
}

func TestALostDeploymentComesFirstAndLeadsToItsBackups(t *testing.T) {
	w := newWard(t)
	w.Set("backups: true")
	w.BackupID("bystander")
	w.FailRun("bystander", "it gave no data.", "")
	w.Must(w.director.Remove("d_i1"))
	w.watches()
	text := w.reads("/ui/", "1 Ailing", "--rebuild-missing", "`epoq backup list i1`", "run failed")
	if strings.Index(text, "missing") > strings.Index(text, "run failed") {
		t.Errorf("the loss is not first:\n%s", text)
	}
	w.reads(firstPage, "orders ready unhealthy")
}

func TestAMistypedFilterStaysInItsForm(t *testing.T) {
	f := newFollower(t)
	f.Sync()
	f.Lacks(visit(f.Replica, "/ui/instances?release=redis%3C%3C3").Is(http.StatusBadRequest, `value="redis&lt;&lt;3"`, "is not a name").Text, "found", "No instance")
	visit(f.Replica, "/api/v1/instances?release=redis%3C%3C3").Is(http.StatusBadRequest, `{"description":`)
}

func TestEveryPageCountsTheOutdatedAlike(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle(withConsole)
	r.Ready("i1")
	r.Release("1.1.0", "1.11")
	r.Write(r.Templates, "services/unused.yml", "model: [")
	r.Sync()
	visit(r, "/api/v1/overview").Is(http.StatusOK, `"outdated":1,"states"`)
	visit(r, "/api/v1/instances?outdated=true").Is(http.StatusOK, `"total":1`)

	r.Remove(r.Templates, "services/unused.yml")
	r.Remove(r.Templates, brokertest.ServiceFile)
	r = w.Idle(withConsole)
	r.Sync()
	visit(r, "/api/v1/overview").Is(http.StatusOK, `"outdated":0,"outdated_unknown":1`)
	visit(r, "/api/v1/instances?outdated=true").Is(http.StatusServiceUnavailable, "cannot be told")
}

func TestWithNoScriptAPageReloadsWhileWorkIsUnderWay(t *testing.T) {
	f := newFollower(t)
	f.Put("i1").Token()
	f.Sync()
	for _, page := range []string{"/ui/", firstPage} {
		visit(f.Replica, page).Is(http.StatusOK, `content="10; url=`+page+`"`, page+`?still"`)
		f.Lacks(visit(f.Replica, page+"?still").Is(http.StatusOK).Text, "http-equiv")
	}
	f.Deploy("i1")
	f.hold()
	f.Sync()
	f.Lacks(visit(f.Replica, "/ui/").Is(http.StatusOK, `aria-label="Copy epoq unhold i1"`).Text, "http-equiv")
}
