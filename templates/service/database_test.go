package service

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	catalogKey  = "\ncatalog: {id: %s, name: %[1]s, description: D, bindable: true, plans: [{id: %[1]s-1, name: one, description: P}]}\n"
	databaseKey = "database: {driver: postgres, host: db.bosh, name: app, admin: {username: epoq, password: ((admin.password))}}"
)

func parse(name, keys string) (*Service, error) {
	return Parse("services/"+name+".yml", fmt.Appendf([]byte(keys), catalogKey, name))
}

func TestADatabaseIsChecked(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(databaseKey) }
	for keys, wrongKey := range map[string]string{
		databaseKey: "",
		edit("app", "((parameters.name)), port: 6543"): "",
		edit("postgres", "PostgreSQL"):                 "database.driver",
		edit("db.bosh", "((parameters.host))"):         "database.host",
		edit("epoq", "((context.name))"):               "database.admin.username",
		edit("app", "app, owner: ((parameters.o))"):    "database.owner",
		edit("app", "app, port: 70000"):                "database.port",
		edit("app", "app, tls: false, ca_cert: x"):     "database.ca_cert",
		edit("((admin.password))", "hunter2"):          "database.admin.password",

		databaseKey + "\ncredentials: {dsn: 'user=((binding.username)) password=((binding.password))'}": "",
		databaseKey + "\ncredentials: {password: ((shared_password))}":                                  "credentials.password",
		databaseKey + "\ncredentials: {root: ((admin))}":                                                "credentials.root",
		databaseKey + "\ncredentials: {user: ((binding.user))}":                                         "credentials.user",
		databaseKey + "\nnested_broker: {url: 'https://b'}":                                             "database",
		databaseKey + "\nadapter: kafka":                                                                "adapter",
		"adapter: /opt/kafka":                                                                           "adapter",
		"adapter: kafka\ncredhub_ref: true":                                                             "",
	} {
		_, err := parse("db", "model: db\nalias: d\n"+keys)
		if (err == nil) != (wrongKey == "") || err != nil && !strings.Contains(err.Error(), " "+wrongKey+": ") {
			t.Errorf("%s\nshould be wrong at %q, and got %v", keys, wrongKey, err)
		}
	}
}

func TestAChildAsksOnlyForWhatItsParentCanDo(t *testing.T) {
	const broker = "nested_broker: {url: 'https://b'}"
	for _, c := range []struct{ parent, child, wrongKey string }{
		{databaseKey, "retain_deleted: 1h\ncredhub_ref: true\ncredentials: {db: ((binding.name))}", ""},
		{databaseKey, "nested_broker: {plan_id: p}", "nested_broker"},
		{broker, "nested_broker: {plan_id: p}", ""},
		{broker, "retain_deleted: 1h", "retain_deleted"},
		{"", "", "parent.services[0]"},
	} {
		parent, parentErr := parse("db", "model: db\nalias: d\n"+c.parent)
		child, childErr := parse("schema", "parent: {services: [db]}\n"+c.child)
		if err := errors.Join(parentErr, childErr); err != nil {
			t.Fatal(err)
		}
		faults, _ := (&Catalog{Services: []*Service{parent, child}}).Review()
		if err := errors.Join(faults...); (err == nil) != (c.wrongKey == "") || err != nil && !strings.Contains(err.Error(), " "+c.wrongKey+": ") {
			t.Errorf("%+v got %v", c, err)
		}
	}
}
