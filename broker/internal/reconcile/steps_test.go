package reconcile_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestARefusedPushIsFinishedLater(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	state := func() string {
		return fmt.Sprint("enabled ", w.Enabled("i1"), ", templates ", w.Has(w.Templates, w.Paths("i1").Vars))
	}
	// Another replica, which knows only what git does, finishes the work with no poll.
	finishes := func(lift func(), want string) {
		t.Helper()
		lift()
		other := w.Idle()
		other.Sync()
		steps, _ := other.Loop().Due()
		for _, step := range steps {
			other.Loop().Perform(t.Context(), step)
		}
		w.Contains(state(), want)
	}

	lift := w.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))
	r.Put("i1").Is(http.StatusServiceUnavailable)
	w.Contains(state(), "enabled false, templates false")

	w.Refuse(brokertest.PushesTo(brokertest.SecretsRepo))
	r.Poll("i1", r.Put("i1").Token(), completion.InProgress, "Enabling")
	w.Contains(state(), "enabled false, templates true")
	finishes(lift, "enabled true, templates true")

	w.Deploy("i1")
	w.Refuse(brokertest.PushesTo(brokertest.SecretsRepo))
	r.Poll("i1", r.Delete("i1").Token(), completion.InProgress, "Disabling")
	w.Contains(state(), "enabled true, templates true")

	finishes(func() { w.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo)) }, "enabled false, templates true")
	finishes(lift, "enabled false, templates false")
}

func TestAHooksRefusalReachesTheOperatorAlone(t *testing.T) {
	r := brokertest.NewWorldOnRealGit(t).Replica()
	removeHook := r.Host.PreReceive(brokertest.SecretsRepo, "#!/bin/sh\necho frozen for the audit >&2\nexit 1\n")
	token := r.Put("i1").Token()
	r.Contains(r.Log.String(), "frozen for the audit")
	r.Lacks(r.Poll("i1", token, completion.InProgress).Text, "audit")
	removeHook()
	r.Eventually("the loop has enabled the deployment", func() bool { return r.Enabled("i1") })
}

func TestALateEnableLosesToADelete(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Write(w.Secrets, "README", "x")
	slow, quick := w.Idle(), w.Idle()
	held, release := make(chan bool), make(chan bool)
	var first atomic.Bool
	w.Fault(func(rw http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.HasSuffix(r.URL.Path, brokertest.PushesTo(brokertest.SecretsRepo)) && first.CompareAndSwap(false, true) {
			held <- true
			<-release
		}
		git.ServeHTTP(rw, r)
	})
	created := make(chan brokertest.Response)
	go func() { created <- slow.Put("i1") }()
	<-held
	quick.Poll("i1", quick.Delete("i1").Token(), completion.Succeeded)
	close(release)
	(<-created).Token()
	if w.Enabled("i1") {
		t.Error("the deployment is enabled, and has no templates")
	}
}

func TestNothingIsEnabledWithoutItsTemplates(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	lift := r.Refuse(brokertest.PushesTo(brokertest.SecretsRepo))
	r.Put("i1").Token()
	r.Remove(r.Templates, r.Paths("i1").Dir)
	r.Sync()
	lift()
	r.Run()
	r.Eventually("the loop has tried", func() bool { return strings.Contains(r.Log.String(), "templates are missing") })
	if r.Enabled("i1") {
		t.Error("the deployment is enabled")
	}
}
