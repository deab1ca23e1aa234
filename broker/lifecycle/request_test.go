package lifecycle

import (
	"errors"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestService(t *testing.T) {
	for _, c := range []struct {
		name, id   string
		incomplete bool
		want, part string
	}{
		{"a broken file does not hide the other services", "db-id", true, "", ""},
		{"an unknown service is the caller's mistake", "other", false, "invalid", `"other"`},
		{"an unknown service may be in a broken file", "other", true, "unavailable", "fixed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc, err := Service(&service.Catalog{Services: []*service.Service{v1}, Incomplete: c.incomplete}, c.id)
			refused(t, err, c.want, c.part)
			equal(t, err == nil, svc == v1)
		})
	}
}

func TestLandedIn(t *testing.T) {
	running := inState(Ready)
	d := must(Update(running, v1, patch(Request{Name: "mine"}), start))
	for _, c := range []struct {
		name string
		rec  *record.Record
		want bool
	}{
		{"nothing has landed without a record", nil, false},
		{"an operation is found behind later ones", deleting(succeeded(withRecord(running, d.Record))).Record, true},
		{"another request with the same epoq does not count", updating(running, v1, Request{Name: "theirs"}).Record, false},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, c.want, d.LandedIn(c.rec)) })
	}
}

func TestTheLoggedTextOfARefusalQuotesNoParameter(t *testing.T) {
	equal(t, false, strings.Contains(Invalid(errors.New("hunter2")).Error(), "hunter2"))
}
