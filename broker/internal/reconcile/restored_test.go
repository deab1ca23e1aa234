package reconcile_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAConflictIsWithItselfOnceARestoreHasTakenTheFirstRequest(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Put("i1").Token()
	before := f.Tip(f.Templates).Commit()
	f.Deploy("i1")
	f.settle()
	f.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	f.Deploy("i1")
	f.settle()
	f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", before)
	f.Replica, f.other = f.Idle(f.Login), f.Idle(f.Login)
	f.Inject(simulator.Fault{Match: "PUT", Status: http.StatusConflict})

	token := f.Patch("i1", brokertest.Parameters(`{"size":3}`)).Token()
	f.Deploy("i1")
	f.settle()
	f.Poll("i1", token, completion.Succeeded)
}

func TestAConflictIsWithItselfOnceARestoreHasTakenTheUpdateAfterAFailedDelete(t *testing.T) {
	for name, repositories := range map[string][]string{
		"templates": {brokertest.TemplatesRepo},
		"both":      {brokertest.TemplatesRepo, brokertest.SecretsRepo},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFamily(t, simulator.Options{})
			update := func(parameters string) {
				token := f.Patch("parent", brokertest.Parameters(parameters)).Token()
				f.settle()
				f.Deploy("parent")
				f.settle()
				f.Poll("parent", token, completion.Succeeded)
			}
			f.Delete("parent").Token()
			f.settle()
			f.Report("parent", completion.Failed, "the disk is busy")
			f.settle()
			before := map[string]string{brokertest.TemplatesRepo: f.Tip(f.Templates).Commit(), brokertest.SecretsRepo: f.Tip(f.Secrets).Commit()}
			update(`{"size":2}`)
			for _, repository := range repositories {
				f.Git(repository, "update-ref", "HEAD", before[repository])
			}
			f.Replica, f.other = f.Idle(f.Login), f.Idle(f.Login)
			f.Inject(simulator.Fault{Match: "PUT", Status: http.StatusConflict})
			update(`{"size":3}`)
		})
	}
}

func TestACreateThatARestoreHasLeftPastItsDeadlineAsksItsBrokerAgain(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	token := f.Put("i1").Token()
	before := f.Tip(f.Templates).Commit()
	f.Deploy("i1")
	f.settle()
	f.Poll("i1", token, completion.Succeeded)
	f.Pass(24 * time.Hour)
	f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", before)
	f.Replica, f.other = f.Idle(f.Login), f.Idle(f.Login)

	f.settle()
	f.Bind("i1", "b1").Is(http.StatusCreated)
}

func TestAChildThatARestoreHasLeftPastItsDeadlineAsksItsParentAgain(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	token := f.PutChild("child", "parent").Token()
	before := f.Tip(f.Templates).Commit()
	f.settle()
	f.Poll("child", token, completion.Succeeded)
	f.Pass(24 * time.Hour)
	f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", before)
	f.Replica, f.other = f.Idle(f.Login), f.Idle(f.Login)

	f.settle()
	f.Poll("child", token, completion.Succeeded)
}

func TestARetainedInstanceThatTheDirectorShowsUndeletedKeepsItsData(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Set("retain_deleted: 1h")
	onDirector := f.Manifest("parent")
	f.Delete("parent").Token()
	f.settle()
	withDirector := func(o *broker.Options) {
		director := o.Director(broker.DefaultDirector)
		director.Has = func(context.Context, string) (bool, error) { return true, nil }
		director.Manifest = func(context.Context, string) ([]byte, error) { return []byte(onDirector), nil }
	}
	f.Replica, f.other = f.Idle(f.Login, withDirector), f.Idle(f.Login, withDirector)
	f.Pass(time.Hour + time.Minute)

	deployed := onDirector
	onDirector = strings.ReplaceAll(deployed, f.Record("parent").Desired.Epoq.String(), "9.1")
	f.settle()
	f.Lacks(f.Calls("DELETE"), "d_parent")
	onDirector = deployed
	f.settle()
	f.Contains(f.Calls("DELETE"), "d_parent")
}
