package service

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
)

func serviceWithExtension(head, fields string) (*Service, error) {
	return Parse("services/db.yml", fmt.Appendf(nil, `%s
extensions:
- {id: "urn:osbext:first:v1", path: /first, description: First, plans: [large], proxy: {path: "/v2/service_instances/((instance_id))/x", openapi: a.yml}}
- {description: Second, %s}
catalog:
  {id: db, name: db, description: D, bindable: true, plans: [{id: s, name: small, description: S}, {id: l, name: large, description: L}]}
`, head, fields))
}

const (
	ownBroker = "model: db\nalias: d\nnested_broker: {url: \"https://((deployment_name)).example.com\"}"
	secondKey = `id: "urn:osbext:second:v1", path: second, `
)

func TestExtensionsAppearOnTheirPlans(t *testing.T) {
	s, err := serviceWithExtension(ownBroker, secondKey+`errand: backup, schedule: "CRON_TZ=UTC 0 3 * * *"`)
	if err != nil {
		t.Fatal(err)
	}
	want := PlanExtension{"urn:osbext:second:v1", "/second", "Second", "/v2/extensions/db/second/openapi.json"}
	if small, large := s.Plan("s").Extensions, s.Plan("l").Extensions; !slices.Equal(small, []PlanExtension{want}) || len(large) != 2 {
		t.Errorf("small has %v, and large %v", small, large)
	}
	if !s.Offers(s.Extension("second"), "withdrawn") || s.Offers(s.Extension("first"), "withdrawn") {
		t.Error("a withdrawn plan should keep just the extension that all plans have")
	}
}

func TestMistakesInExtensions(t *testing.T) {
	proxy := func(path string) string { return secondKey + `proxy: {path: "` + path + `", openapi: a.yml}` }
	for _, c := range []struct{ head, fields, want string }{
		{ownBroker, `id: backup, path: b, errand: b`, "extensions[1].id: must be a URN"},
		{ownBroker, `id: "urn:osbext:b", path: a/b, errand: b`, "must be one word"},
		{ownBroker, `id: "urn:osbext:b", path: first, errand: b`, "earlier extension"},
		{ownBroker, secondKey + `errand: b, plans: [l]`, "not the name of a plan"},
		{ownBroker, secondKey + `errand: b, plans: []`, "must not be empty"},
		{ownBroker, secondKey + `plans: [small]`, "either errand or proxy"},
		{ownBroker, proxy("/a") + ", errand: b", "either errand or proxy"},
		{ownBroker, secondKey + `errand: ../b`, "must name an errand"},
		{ownBroker, secondKey + `errand: b, spread: 1h`, "needs a schedule"},
		{ownBroker, secondKey + `errand: b, max_age: 26`, "positive duration"},
		{ownBroker, proxy("/a") + ", max_age: 26h", "only for an errand"},
		{ownBroker, secondKey + `errand: b, schedule: "0 3 * *"`, "must give a minute"},
		{ownBroker, secondKey + `errand: b, schedule: "TZ=UTC"`, "must give a minute"},
		{ownBroker, secondKey + `errand: b, schedule: "@every 1h"`, "must give a minute"},
		{ownBroker, secondKey + `errand: b, schedule: "0 3 30 2 *"`, "never comes"},
		{ownBroker, secondKey + `errand: b, schedule: "CRON_TZ=Local 0 3 * * *"`, "unknown time zone"},
		{ownBroker, proxy("/a") + `, schedule: "@daily"`, "only an errand"},
		{ownBroker, proxy("/"), "must be a path"},
		{ownBroker, proxy("/a/../v2"), "must be a path"},
		{ownBroker, proxy("/((instance_id))"), "must be a path"},
		{ownBroker, proxy("/a/((parameters.x))"), "must be a path"},
		{ownBroker, proxy("/V2/service_instances"), "OSB API"},
		{ownBroker, secondKey + `proxy: {path: /a, openapi: ../a.yml}`, "top of the repository"},
		{"model: db\nalias: d", proxy("/a"), "needs a nested_broker"},
		{"model: db\nalias: d\nnested_broker: {url: \"https://one.example.com\"}", proxy("/a"), "share a nested broker"},
		{"parent: {services: [cluster]}", proxy("/a"), "share a nested broker"},
		{"parent: {services: [cluster]}", secondKey + "errand: b", "has no model"},
	} {
		if _, err := serviceWithExtension(c.head, c.fields); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.fields, err, c.want)
		}
	}
}

func TestAScheduleTicksOnceEachNight(t *testing.T) {
	svc, err := Parse("services/a.yml", []byte(`{model: m, alias: a,
extensions: [{id: "urn:osbext:b", path: /b, description: d, errand: b, schedule: "CRON_TZ=Europe/Paris 30 2 * * *"}],
catalog: {id: a, name: a, description: d, bindable: false, plans: [{id: p, name: p, description: d}]}}`))
	fixture.OK(t, err)
	ticks := 0
	for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Month() < time.July; ticks++ {
		at = svc.Extensions[0].NextTick(at)
	}
	fixture.Equal(t, 182, ticks) // 181 nights, and the first of July
}
