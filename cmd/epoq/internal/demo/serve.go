package demo

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

// serve creates three instances, says what to try, and waits for ctx to end.
func (s *environment) serve(ctx context.Context) error {
	t := newClusterStory(newStory(s))
	if err := steps(ctx, t.offer, t.offerDashboards, t.offerBackups, t.register); err != nil {
		return err
	}
	t.heading("cf create-service redis small orders and sessions, and mysql-cluster standard db")
	if err := t.createThroughCF(ctx, []byte(`{"cacheSizeMb":128}`), t.orders, t.sessions, t.cluster); err != nil {
		return err
	}
	if _, err := t.operatorRuns(ctx, 0, "action run "+t.cluster.id+" backup --wait"); err != nil {
		return err
	}
	restore, err := s.backUpFile(ctx, t.orders)
	if err != nil {
		return err
	}
	t.heading("The operator commits stemcell %s as version 1.1.0 of redis", newStemcell)
	if err := t.release(ctx, redis, oldStemcell, newStemcell, "1.0.0", "1.1.0"); err != nil {
		return err
	}
	if err := t.awaitCF(ctx, "1.0.0", true, t.orders, t.sessions); err != nil {
		return err
	}
	links, err := s.dashboardLinks(t.orders, t.sessions, t.cluster)
	if err != nil {
		return err
	}
	trouble := s.serveTrouble(t.orders, t.sessions, t.cluster)
	defer trouble.Close()
	rehearsals, err := s.troubleHelp(trouble.URL)
	if err != nil {
		return err
	}
	curl := fmt.Sprintf("curl -su cf:%s -H 'X-Broker-API-Version: 2.17'", s.password)
	send := curl + " -H 'Content-Type: application/json' -X"
	instances := s.brokerURL + "/v2/service_instances/"
	fmt.Fprintf(s.out, `
The broker is running at %[1]s, with a simulated director and Cloud Controller.
Its console is at %[1]s/ui/, for the user admin with the password %[11]s

The tenants' dashboards are behind a simulated login, in place of a real UAA. Choose the
developer, who may upgrade, back up and restore orders, the auditor or the stranger:
%[12]s
Try:

# The catalog, and the instance orders
%[2]s %[1]s/v2/catalog
%[2]s %[4]s%[5]s

%[14]s
# Change a parameter of orders, and poll
%[3]s PATCH '%[4]s%[5]s?accepts_incomplete=true' -d '{"service_id":"redis-service","parameters":{"cacheSizeMb":256}}'
%[2]s %[4]s%[5]s/last_operation

# Create another instance, and delete sessions
%[3]s PUT '%[4]smine?accepts_incomplete=true' -d '{"service_id":"redis-service","plan_id":"large","organization_guid":"my-org","space_guid":"my-space"}'
%[2]s -X DELETE '%[4]s%[6]s?accepts_incomplete=true&service_id=redis-service&plan_id=small'

# Look behind the broker
epoq instances --config %[7]s
epoq render %[5]s --config %[7]s
git -C %[8]s log --stat
git clone %[9]s/%[10]s

%[13]s
Press Ctrl-C to stop.
`, s.brokerURL, curl, send, instances, t.orders.id, t.sessions.id, s.configWord(),
		scaffold.ShellWord(filepath.Join(s.dir, scaffold.Templates)), s.gitURL, scaffold.Templates, s.operator, links, rehearsals, restore)
	<-ctx.Done()
	return nil
}
