package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestEveryCommandFindsAnInstanceAlike(t *testing.T) {
	const id = "7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21"
	in := newInstallation(t)
	broker := in.serve()
	broker.accepted(http.MethodPut, id, strings.Replace(createBody, "{", `{"context":{"platform":"cloudfoundry","instance_name":"orders"},`, 1))
	broker.kill()
	for n, line := range []string{
		"render ID", "report ID --epoq 9.9 --failed no", "report ID --run 9.9 --started", "hold ID --reason audit", "unhold ID",
		"action list ID", "action run ID backup", "action cancel ID backup 9.9", "owner ID --platform default",
		"upgrade ID", "redeploy ID", "rollback ID", "undelete ID", "delete ID",
		"rollout start --dry-run --instance ID", "rollout start --dry-run --all --exclude ID",
	} {
		ref := []string{"7c1d", "orders"}[n%2]
		out, _ := in.command(binary, strings.Fields(strings.Replace(line, "ID", ref, 1))...).CombinedOutput() // most refuse an instance that is being created
		in.contains(line+": "+string(out), `"`+ref+`" is the instance `+id)
	}
	mustEqual(t, "the manifest", in.epoq(0, "render", id), in.epoq(0, "render", "orders"))
	in.contains(in.epoq(0, "show", "orders"), id)
	in.contains(in.epoq(1, "redeploy", "order"), "there is no such instance")
}
