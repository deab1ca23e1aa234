package dashboard_test

import (
	"context"
	"encoding/base64"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/docs/examples"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

const restorePage = "i1/extensions/restore"

func restoreDocument(t *testing.T) string {
	data, err := fs.ReadFile(examples.Files, "nested-broker/services/openapi/mysql-restore.yml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// withBackup returns a site whose instance i1 has the backup b1.
func withBackup(t *testing.T, shape shape, name string) *site {
	shape.nested = true
	s := newSite(t, shape)
	s.Edit(brokertest.ModelFile, "instance_groups:\n", "instance_groups:\n- {name: backup, lifecycle: errand, instances: 1, stemcell: default, jobs: [{name: backup, release: db}]}\n")
	s.create(s.paris, "i1", name, "")
	d := s.nesting.Director
	client, err := director.New(director.Options{URL: d.URL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret()})
	s.Must(err)
	_, err = client.RunErrand(t.Context(), "", "d_i1", "backup")
	s.Must(err)
	s.Eventually("the backup is made", func() bool { return d.Tasks()[len(d.Tasks())-1].State == "done" })
	return s
}

func (p page) restore(backup, name string) form {
	p.T.Helper()
	return p.form("Replace the data", "body.backup_id", backup, "confirm", name)
}

func (s *site) restores(want int) {
	s.T.Helper()
	if calls := s.nesting.Calls(http.MethodPost); strings.Count(calls, "/admin/restores") != want {
		s.T.Fatalf("want %d restores:\n%s", want, calls)
	}
}

func TestARestoreIsSentOnce(t *testing.T) {
	s := withBackup(t, shape{}, "orders")
	u := s.as(foundation.Developer, "i1")
	s.Lacks(u.open("i1").Is(http.StatusOK, `href="/dashboard/`+restorePage).Text, "extensions/admin")
	first := u.open(restorePage).Is(http.StatusOK, "<td><bdi>b1</bdi></td>", `<option value="b1">`)
	s.unchanged(func() {
		u.open("i1/extensions/admin").Is(http.StatusNotFound, u.open("i1/extensions/nothing").Text)
		u.submit(form{s.url + "/dashboard/i1/extensions/admin", first.restore("b1", "orders").values}).Is(http.StatusNotFound)
		auditor := s.as(foundation.Auditor, "i1")
		auditor.open(restorePage).Is(http.StatusForbidden)
		auditor.submit(first.restore("b1", "orders")).Is(http.StatusForbidden)
		for _, name := range []string{"", "Orders"} {
			u.submit(first.restore("b1", name)).Is(http.StatusBadRequest, "not the instance&#39;s name", `name="body.backup_id" value="b1"`)
		}
		u.submit(first.restore("", "orders")).Is(http.StatusBadRequest, "Backup id is required")
		u.submit(first.restore("../b1", "orders")).Is(http.StatusBadRequest, "does not fit")
		defer s.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))()
		u.submit(first.restore("b1", "orders")).Is(http.StatusServiceUnavailable, "not confirmed")
	})
	s.restores(0)

	second := u.everywhere(first.restore("b1", "orders")).Is(http.StatusOK, "accepted", "It was not sent again", "the state restored")
	u.open(restorePage).Is(http.StatusOK, "accepted", "the state restored")
	s.restores(1)
	s.Contains(s.nesting.Calls(http.MethodPost), `{"backup_id":"b1"}`, base64.StdEncoding.EncodeToString([]byte(`{"user_id":"`+foundation.Developer.UserID()+`"}`)))
	u.open("i1").Is(http.StatusOK, "Replace the data with that of a backup (Backup id: b1)", "by you")
	detail, err := s.Broker.Doctor.Show(t.Context(), "i1")
	s.Must(err)
	if a := detail.Actions; len(a) != 1 || a[0].User != foundation.Developer.UserID() || a[0].Status != http.StatusOK {
		t.Fatalf("the operator sees %+v", a)
	}

	operator := broker.Login{Username: "admin", Password: "operator-secret"}
	console := s.startWith(func(o *broker.Options) { o.Operator = []broker.Login{operator} }, firstKey).Address
	s.visitor().send(http.MethodGet, strings.Replace(console, "//", "//"+operator.Username+":"+operator.Password+"@", 1)+"/ui/instances/i1", nil).
		Is(http.StatusOK, "(Backup id: b1)", foundation.Developer.UserID(), "The nested broker answered 200.")

	u.submit(first.restore("b2", "orders")).Is(http.StatusConflict, "Something has changed")
	third := u.submit(second.restore("b2", "orders")).Is(http.StatusOK, "refused", "There is no such backup")
	s.restores(2)
	s.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	u.submit(third.restore("b1", "orders")).Is(http.StatusConflict, "The instance is updating")
	s.restores(2)
}

func TestARestoreWithALostAnswerIsNeverSentAgain(t *testing.T) {
	s := withBackup(t, shape{}, "orders")
	u := s.as(foundation.Developer, "i1")
	restore := u.open(restorePage).restore("b1", "orders")
	s.nesting.Inject(simulator.Fault{Match: "POST", Times: 1, After: true, Drop: true})
	s.Lacks(u.submit(restore).Is(http.StatusOK, "unknown", "may or may not have been done").Text, "127.0.0.1")
	s.Pass(2 * time.Minute)
	next := u.submit(restore).Is(http.StatusOK, "unknown", "It was not sent again")
	s.restores(1)

	// Git's answer is lost, and the replica still knows that the call is its own to make.
	var lost atomic.Bool
	lift := s.Fault(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.HasSuffix(r.URL.Path, "git-receive-pack") && !lost.Swap(true) {
			brokertest.LoseReply(r, git)
		}
		git.ServeHTTP(w, r)
	})
	next = u.submit(next.restore("b1", "orders")).Is(http.StatusOK, "accepted", "restored")
	lift()
	s.restores(2)

	// The browser goes away, as it does on a second click.
	release := s.nesting.Inject(simulator.Fault{Match: "POST", Hold: true})
	restore = next.restore("b1", "orders")
	ctx, leave := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, restore.url, strings.NewReader(restore.values.Encode()))
	s.Must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	go func() {
		if response, err := u.browser.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	s.Eventually("the call is on record", func() bool { return strings.Contains(u.open("i1").Text, "No answer is on record yet") })
	u.submit(restore).Is(http.StatusOK, ": sent", `http-equiv="refresh"`)
	leave()
	release()
	s.Eventually("its answer is", func() bool { return strings.Contains(u.submit(restore).Text, ": accepted") })
	s.restores(3)
}
