package doctor

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/describe"
)

func TestAnInstanceIsFoundByItsIDItsDeploymentOrItsName(t *testing.T) {
	const guid = "7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21"
	instances := []*describe.Instance{
		{InstanceID: guid, Deployment: "r_" + guid, Name: "orders"},
		{InstanceID: "old", Deployment: "r_old", Name: "orders", State: "deleted"},
		{InstanceID: "db-10", Deployment: "r_db-10", Name: "Café"},
		{InstanceID: "a", Deployment: "r_a", Name: "cache", OrganizationName: "acme", SpaceName: "dev"},
		{InstanceID: "b", Deployment: "r_b", Name: "cache", OrganizationName: "acme", SpaceName: "prod"},
		{InstanceID: "m", Deployment: "r_m", Name: guid},
		{InstanceID: "n", Deployment: "r_n", Name: "db"},
	}
	for _, c := range []struct {
		how              Lookup
		ref, id, refusal string
	}{
		{ref: guid, id: guid},
		{ref: "r_" + guid, id: guid},
		{ref: "7c1d", id: guid},
		{ref: "7C1D", id: guid},
		{ref: "r_7c", id: guid},
		{ref: "orders", id: guid},
		{ref: "cafe\u0301", id: "db-10"},
		{ref: "db-1", id: "db-10"},
		{how: Lookup{Deleted: true}, ref: "orders", id: "old"},
		{how: Lookup{Unconfirmed: true}, ref: "7c1d", id: guid},
		{how: Lookup{Unconfirmed: true}, ref: "Café", id: "db-10"},
		{how: Lookup{Unconfirmed: true}, ref: "db-1", refusal: "give the whole id"},
		{ref: "cache", refusal: `a (in "acme/dev"), b (in "acme/prod")`},
		{ref: "db", refusal: "db-10, n"},
		{ref: "ord", refusal: "no such instance"},
		{ref: "", refusal: "no such instance"},
	} {
		found, err := c.how.find(instances, c.ref)
		if err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: %v", c, err)
		}
		if err == nil && found.InstanceID != c.id {
			t.Errorf("%+v: found %s", c, found.InstanceID)
		}
	}
}
