package check_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// registered returns a replica whose catalog a simulated Cloud Controller has read, and a function that has it read again.
func registered(w *brokertest.World) (_ *brokertest.Replica, _ *foundation.Foundation, read func() error) {
	cf := foundation.Start(foundation.Options{})
	w.T.Cleanup(cf.Close)
	r := w.Idle(func(o *broker.Options) {
		o.CloudFoundry = map[string]broker.CloudFoundry{"default": {API: cf.URL(), CACert: cf.CACert(), Client: cf.Client(), ClientSecret: cf.ClientSecret()}}
	})
	read = func() error {
		_, err := r.Broker.Register(w.T.Context(), "default", r.Address, false)
		return err
	}
	w.Must(read())
	return r, cf, read
}

func errorsOf(review broker.Review, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.Join(review.Errors, "\n")
}

func TestWhatCloudFoundryRefusesOfACatalogIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit []string
		want string // empty if the catalog is accepted
	}{
		"plans that differ in case":       {[]string{"name: medium", "name: Small"}, `plans[1].name: is the same to Cloud Foundry as "small"`},
		"a space after a plan's name":     {[]string{"name: medium", `name: "medium "`}, "plans[1].name: \"medium \" has a space"},
		"a space before a service's name": {[]string{"name: db", `name: " db"`}, "catalog.name: \" db\" has a space"},
		"a service renamed in case":       {[]string{"name: db", "name: DB"}, `catalog.name: differs only in case from "db"`},
		"a plan with a new id":            {[]string{"id: medium", "id: middle"}, "plans[1].name: still belongs to the plan with the id medium"},
		"a service with a new id":         {[]string{"id: db-service", "id: base", "name: db", "name: base"}, "plans[0].id: belongs to a plan of the service with the id db-service"},
		"a name freed by a later plan":    {[]string{"name: fixed", "name: other", "name: medium", "name: fixed"}, "still belongs to the plan with the id fixed"},
		"a name freed by an earlier plan": {[]string{"name: medium", "name: other", "name: fixed", "name: medium"}, ""},
		"a plan renamed in case":          {[]string{"name: medium", "name: Medium"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := brokertest.NewWorld(t)
			r, _, read := registered(w)
			base, alone := w.Tip(w.Templates), w.Idle()
			var edits []string
			for pair := range slices.Chunk(c.edit, 2) {
				edits = append(edits, inService(pair[0], pair[1])...)
			}
			checkout := checkoutOf(w).with(t, edits...)
			offline, err := broker.Diff(base, checkout, w.Reader, broker.Builtin)
			w.Must(err)
			found := map[string]string{
				"diff --base":     strings.Join(offline.Errors, "\n"),
				"diff":            strings.Join(diff(alone, edits).Errors, "\n"),
				"check of a copy": errorsOf(alone.Broker.Checker.Check(t.Context(), checkout)),
			}
			w.Edit(brokertest.ServiceFile, c.edit...)
			found["check after the push"] = errorsOf(r.Broker.Checker.Check(t.Context(), nil))
			for command, errors := range found {
				if !strings.Contains(errors, c.want) || c.want == "" && errors != "" {
					t.Errorf("%s finds: %s", command, errors)
				}
			}
			if err := read(); (err == nil) != (c.want == "") {
				t.Errorf("registering gives %v", err)
			}
		})
	}
}

func TestAPlanThatHasLeftTheCatalogKeepsItsNameWhileItHasInstances(t *testing.T) {
	w := brokertest.NewWorld(t)
	r, cf, read := registered(w)
	created := make(chan error)
	go func() {
		created <- cf.Create(t.Context(), foundation.Instance{GUID: "i1", Name: "orders", Offering: "db", Plan: "medium"}, nil)
	}()
	w.Eventually("the create is accepted", func() bool { return w.Record("i1") != nil })
	w.Deploy("i1")
	r.Sync()
	w.Must(<-created)
	w.Edit(brokertest.ServiceFile, "id: medium, name: medium", "id: other, name: other")
	w.Must(read())
	w.Edit(brokertest.ServiceFile, "name: other", "name: medium")
	w.Contains(errorsOf(r.Broker.Checker.Check(t.Context(), nil)), "still belongs to the plan with the id medium")
	w.FailsWith(read(), "already has a plan named medium")
}
