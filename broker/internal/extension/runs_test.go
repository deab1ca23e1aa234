package extension_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAProxyChangesNothingDuringARunInTheFamily(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	backup := `{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump}`
	n.Write(n.Templates, brokertest.AdminFile, brokertest.AdminDocument)
	n.Set(strings.Replace(brokertest.ProxyExtension, "[", "["+backup+", ", 1))
	n.WithChildren(brokertest.OwnDeployment + "\nextensions: [" + backup + "]")
	n.Ready("parent")
	n.Finish("child", n.PutChild("child", "parent"))
	admin := brokertest.InstancePath("parent") + "/extensions/admin"
	restore := func() brokertest.Response {
		return n.Send(http.MethodPost, admin+"/restores", `{"backup_id":"b7"}`, "Content-Type", "application/json")
	}
	for id, says := range map[string]string{"parent": "of backup is pending", "child": "one of its children"} {
		n.BackupID(id)
		restore().Is(http.StatusUnprocessableEntity, "ConcurrencyError", says)
		n.Send(http.MethodGet, admin+"/backups", "").Is(http.StatusOK)
		n.ReportRun(id, completion.Succeeded)
	}
	n.Lacks(n.Calls("POST"), "restores")
	restore().Is(http.StatusNotFound, "no such backup")
}
