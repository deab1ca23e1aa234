package dashboard_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

func TestATenantSeesHealthAndTheDiskButNoMachine(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	u.open("i1").Is(http.StatusOK, "not watched")

	deploy, err := s.Reader.LatestDeploy(s.Tip(s.Secrets), "d_i1")
	s.Must(err)
	var edits templates.Edits
	s.Must(edits.PutRound(s.Reader.RoundPath(record.DefaultDirector), &record.Round{Since: s.Now(), Interval: record.Duration(time.Hour)}))
	s.Must(edits.PutLook(&record.Look{
		Deployment: "d_i1", Deploy: deploy, At: s.Now(), DiskPercent: new(91),
		Faults: []record.MachineFault{{Machine: record.Machine{Group: "inner-name"}, Fault: record.SilentAgent}},
	}))
	change := gitstore.Change{Message: "Look"}
	repos.AddEdits(&change, edits)
	s.Push(s.Secrets, change)
	s.Lacks(u.open("i1").Is(http.StatusOK, ">unhealthy<", "91% full", "nearly full").Text, "inner-name")
}
