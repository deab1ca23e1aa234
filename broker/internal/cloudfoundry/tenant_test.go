package cloudfoundry_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// release publishes 1.1.0, and has Cloud Controller read it.
func (l lab) release() {
	l.T.Helper()
	l.Release("1.1.0", "1.20")
	l.register("default", l.Address)
}

// shows fails unless `cf service` shows a last operation, and Cloud Controller has been sent so many notices.
func (l lab) shows(id, lastOperation string, notices int) {
	l.T.Helper()
	known, _ := l.cf.Instance(id)
	if sent := l.cf.count("PATCH /v3/service_instances/" + id); known.LastOperation != lastOperation || sent != notices {
		l.T.Errorf("after %d notices it shows %+v", sent, known)
	}
}

func (l lab) told(id string) {
	l.T.Helper()
	l.until("Cloud Controller has the new version", func() bool { return l.version(id) == "1.1.0" })
}

func TestANoticeDoesNotHideATenantsFailedUpdate(t *testing.T) {
	l := newLab(t)
	l.create("retries", "upgrades")
	l.release()
	resize := foundation.Change{Parameters: []byte(`{"size":7}`)}
	for _, id := range []string{"retries", "upgrades"} {
		l.upgrade(id)
		l.FailsWith(l.cf.Update(t.Context(), id, resize), "updating")
		l.Deploy(id)
	}
	l.Run()
	l.until("both are left alone", func() bool { return strings.Count(l.Log.String(), "would hide that") == 2 })
	l.shows("retries", "update failed", 0)
	l.Contains(l.findings(), "Its last update failed there", "`cf upgrade-service NAME`")

	before := l.Record("upgrades").Last().Epoq
	l.Must(l.cf.Upgrade(t.Context(), "upgrades"))
	if l.Record("upgrades").Last().Epoq != before {
		t.Error("the advice began an operation")
	}
	l.deploying("retries", func() error { return l.cf.Update(t.Context(), "retries", resize) })
	l.Pass(10 * time.Minute)
	l.told("retries")
	l.agrees()
}

func TestANoticeThatFailedIsSentAgain(t *testing.T) {
	l := newLab(t)
	l.create("i1")
	l.release()
	l.upgrade("i1")
	l.Deploy("i1")
	l.cf.before.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPatch { // after Epoq has looked
			l.cf.SetQuotas(foundation.Quota{Instances: new(0)}, nil)
		}
		return false
	}))
	l.Run()
	l.until("the cause is named", l.logs("Raise the quota"))
	l.shows("i1", "update failed", 1)

	l.cf.before.Store(nil)
	l.cf.SetQuotas(foundation.Quota{}, nil)
	l.Pass(10 * time.Minute)
	l.told("i1")
	l.shows("i1", "update succeeded", 2)
}

func TestNoNoticeIsSentThatAQuotaWouldFail(t *testing.T) {
	l := newLab(t)
	l.Edit(brokertest.ServiceFile, "name: small", "name: small\n    free: false")
	l.create("i1", "i2")
	l.release()
	l.upgrade("i1")
	l.Deploy("i1")
	for _, c := range []struct {
		organization foundation.Quota
		space        *foundation.Quota
		cause        string
	}{
		{foundation.Quota{FreePlansOnly: true}, nil, `the organization "acme" allows no paid plans`},
		{foundation.Quota{}, &foundation.Quota{Instances: new(0)}, `the space "prod" has 2 service instances and a quota of 0`},
		{foundation.Quota{Instances: new(1)}, &foundation.Quota{}, `the organization "acme" has 2 service instances and a quota of 1`},
	} {
		l.cf.SetQuotas(c.organization, c.space)
		l.Contains(l.findings(), c.cause)
	}
	auditor := lab{l.Idle(l.cf.as("default"), func(o *broker.Options) {
		cf := o.CloudFoundry["default"]
		cf.Client = l.cf.Auditor()
		o.CloudFoundry["default"] = cf
	}), l.cf}
	l.Contains(auditor.findings(), "Raise the quota")

	l.Run()
	l.until("the cause is named", l.logs("and a quota of 1"))
	l.shows("i1", "create succeeded", 0)
	l.cf.SetQuotas(foundation.Quota{Instances: new(2)}, nil)
	l.Pass(10 * time.Minute)
	l.told("i1")
}

func TestARefusedDeleteDoesNotStopTheNotice(t *testing.T) {
	l := newLab(t)
	l.WithChildren(brokertest.OwnDeployment)
	l.create("i1")
	l.release()
	l.deploying("c1", func() error {
		return l.cf.Create(t.Context(), foundation.Instance{GUID: "c1", Name: "child", Offering: "child", Plan: "only"}, []byte(`{"size":1,"parentReference":"i1"}`))
	})
	l.FailsWith(l.cf.Delete(t.Context(), "i1"), "has children")
	l.shows("i1", "delete failed", 0)
	l.upgrade("i1")
	l.Deploy("i1")
	l.Run()
	l.told("i1")
	l.agrees()
}

func TestDeleteServiceDuringAnUpgrade(t *testing.T) {
	l := newLab(t)
	l.create("i1")
	_, err := l.cf.Bind("i1")
	l.Must(err)
	l.release()
	l.upgrade("i1")
	l.Run()
	done := make(chan error, 1)
	go func() { done <- l.cf.Delete(t.Context(), "i1") }()
	l.Eventually("the broker has answered", func() bool { return len(done) > 0 || l.Record("i1").QueuedDelete != nil })
	l.shows("i1", "delete in progress", 0)
	l.Deploy("i1")
	l.until("the deployment is to be deleted", func() bool { return l.Record("i1").DeletionRequested(l.Now()) })
	l.Report("i1", completion.Succeeded, "")
	l.Sync()
	l.Must(<-done)
	l.agrees()
}

func TestAnAddressIsRegisteredOnce(t *testing.T) {
	l := newLab(t)
	other := l.Idle(l.cf.as("default"), func(o *broker.Options) {
		cf := o.CloudFoundry["default"]
		cf.BrokerName = "second"
		o.CloudFoundry["default"] = cf
	})
	refused := func(address string) {
		_, err := other.Broker.Register(t.Context(), "default", address, true)
		l.FailsWith(err, `registered already, as the broker "epoq"`, "broker_name")
	}
	refused(l.Address + "/")
	_, err := other.Broker.Register(t.Context(), "default", other.Address, false)
	l.Must(err)
	refused(l.Address) // nor is one moved there
}
