package databases_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/databases"
)

func TestCheckName(t *testing.T) {
	for _, c := range []struct {
		name            string
		postgres, mysql bool
	}{
		{"app", true, true},
		{"My App-1'\"`", true, true},
		{"", false, false},
		{"a\x00b", false, false},
		{"a\nb", false, false},
		{"\xff", false, false},
		{"postgres", false, true},
		{"template1", false, true},
		{"MySQL", true, false},
		{"information_schema", true, false},
		{"#mysql50#mysql", true, false},
		{"app ", true, false},
		{"🙂", true, false},
		{strings.Repeat("a", 63), true, true},
		{strings.Repeat("é", 64), false, true},
		{strings.Repeat("a", 65), false, false},
		{strings.Repeat("_", 33), true, false},
	} {
		for driver, want := range map[databases.Driver]bool{databases.Postgres: c.postgres, databases.MySQL: c.mysql, "oracle": false} {
			if err := databases.CheckName(driver, c.name); (err == nil) != want {
				t.Errorf("%s, %q: %v", driver, c.name, err)
			}
		}
	}
}

func TestWhatIsNotEpoqsIsRefusedBeforeAnyConnection(t *testing.T) {
	server := databases.Server{Driver: databases.MySQL, Username: "epoq_admin"}
	dial := func(context.Context, string) (net.Conn, error) {
		t.Error("dialled")
		return nil, errors.ErrUnsupported
	}
	admin, ctx, db := new(databases.Pool).Admin(server, dial), t.Context(), databases.Database{Name: "app", Owner: "epoq_owner"}
	for want, err := range map[string]error{
		"does not start with epoq_": admin.DropDatabase(ctx, db),
		"server's own databases":    admin.CreateUser(ctx, databases.Database{Name: "mysql"}, newUser()),
		"not one of Epoq's users":   admin.RemoveUser(ctx, db, "root"),
		"is the admin":              admin.RemoveUser(ctx, db, "epoq_admin"),
		"is the owner":              admin.RemoveUser(ctx, db, "epoq_owner"),
		"allows 32 characters":      admin.AllowLogin(ctx, databases.Prefix+strings.Repeat("a", 28)),
		"password is empty":         admin.CreateUser(ctx, db, databases.User{Name: "epoq_u"}),
		"must be postgres or mysql": new(databases.Pool).Admin(databases.Server{}, dial).Ping(ctx),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
