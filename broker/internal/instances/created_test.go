package instances_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

func TestACreateThatThePlatformHasHeardOfOutlivesARestoreOfTheSecrets(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	token := r.Put("i1").Token()
	before := r.Tip(r.Secrets).Commit()
	r.Deploy("i1")
	r.Poll("i1", token, completion.Succeeded)

	r.Git(brokertest.SecretsRepo, "update-ref", "HEAD", before)
	r.Pass(time.Hour)
	r.Poll("i1", token, completion.Succeeded)
	r.Get("i1").Is(http.StatusOK)
}

func TestACreateIsInProgressUntilItsSuccessIsOnRecord(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	token := r.Put("i1").Token()
	r.Deploy("i1")
	lift := r.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))
	r.Poll("i1", token, completion.InProgress, "Deployed")
	r.Put("i1").Is(http.StatusAccepted, token)

	lift()
	r.Poll("i1", token, completion.Succeeded)
	r.Put("i1").Is(http.StatusOK)
}

func TestASuccessThatBothRepositoriesHaveLostIsASignOfARestore(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	findings := func() (text string) {
		all, err := r.Broker.Doctor.Examine(t.Context(), 0)
		r.Must(err)
		for _, f := range all {
			text += string(f.Kind) + ": " + f.String()
		}
		return text
	}
	r.Set("retain_deleted: 72h")
	tokens := map[string]string{"late": r.Put("late").Token(), "deleted": r.Put("deleted").Token()}
	templates, secrets := r.Tip(r.Templates).Commit(), r.Tip(r.Secrets).Commit()
	for id, token := range tokens {
		r.Deploy(id)
		r.Poll(id, token, completion.Succeeded)
	}
	v, err := r.Fleet.Fresh(t.Context())
	r.Must(err)
	v.Regressions() // as the loop does, which remembers the records

	r.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", templates)
	r.Git(brokertest.SecretsRepo, "update-ref", "HEAD", secrets)
	r.Pass(time.Hour)
	_, err = r.Fleet.Fresh(t.Context())
	r.Must(err)
	var watcher sync.WaitGroup
	watcher.Go(func() { reconcile.WatchRecords(t.Context(), r.Fleet) })
	t.Cleanup(watcher.Wait)
	r.Eventually("doctor tells of both", func() bool { return strings.Count(findings(), "restore: ") == 2 })
	r.Lacks(findings(), "have the tenant delete")

	r.Delete("deleted").Token()
	if r.Record("deleted").Deletion.RetainUntil.IsZero() {
		t.Error("its data is not retained")
	}
	if deleted := (lifecycle.Instance{Record: r.Record("deleted")}); !deleted.EverDeployed() {
		t.Error("a pipeline would leave out its pre_delete errands")
	}
	r.Deploy("late")
	r.Poll("late", tokens["late"], completion.Succeeded)
	r.Lacks(findings(), "restore: ")
}
