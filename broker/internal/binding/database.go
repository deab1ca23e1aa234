package binding

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// pingTimeout is how long a bind waits for a database's first answer.
const pingTimeout = 15 * time.Second

// A databaseUser is the maker of a binding that is a user of the instance's database.
type databaseUser struct {
	target
	opened *deployed.Database
}

// open reads the admin's login once for a request.
func (u *databaseUser) open(ctx context.Context) (*deployed.Database, error) {
	if u.opened == nil {
		db, err := u.Servers.Open(ctx, u.Instance)
		if err != nil {
			return nil, err
		}
		u.opened = &db
	}
	return u.opened, nil
}

// prepare reaches the server first, so that one which is down leaves nothing to undo.
func (u *databaseUser) prepare(ctx context.Context, req Request, binding *record.Binding) (err error) {
	if binding.ReadOnly, err = u.asksForReader(req.Parameters); err != nil {
		return lifecycle.Invalid(err)
	}
	db, err := u.open(ctx)
	if err != nil {
		return err
	}
	binding.User, binding.Database = databases.Prefix+"u"+newKey(), db.Database.Name
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return deployed.Trouble(db.Admin.Ping(ctx))
}

func (u *databaseUser) asksForReader(parameters map[string]any) (bool, error) {
	schemas, _ := u.Service.SchemasFor(u.Running(u.View.Now))
	if err := schemas.Binding.Create.Intake(service.ReadOnlyKey).Check(parameters); err != nil {
		return false, err
	}
	value := schemas.Binding.Create.Fill(parameters)[service.ReadOnlyKey]
	readOnly, isBool := value.(bool)
	if value != nil && !isBool {
		return false, errors.New("parameters.readOnly must be true or false, without quotes")
	}
	return readOnly, nil
}

// claimed is never so: a user cannot log in until it is activated.
func (u *databaseUser) claimed(*record.Binding, time.Time) bool { return false }

func (u *databaseUser) create(ctx context.Context, _ Request, binding *record.Binding) (Answer, error) {
	db, err := u.open(ctx)
	if err != nil {
		return Answer{}, err
	}
	password, err := u.Vault.CredHub.Password(ctx, u.secretPath(binding))
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	database, user := databaseOf(binding, db.Location), databases.User{Name: binding.User, Password: password, ReadOnly: binding.ReadOnly}
	err = db.Admin.CreateUser(ctx, database, user)
	if errors.Is(err, databases.ErrNoDatabase) && u.NeverHadDatabase() {
		if err = db.Admin.CreateDatabase(ctx, database); err == nil {
			err = db.Admin.CreateUser(ctx, database, user)
		}
	}
	if err != nil {
		return Answer{}, deployed.Trouble(err)
	}
	return u.answer(ctx, db.Server, binding, password)
}

// databaseOf returns the database of a binding, which an update may have left behind.
func databaseOf(binding *record.Binding, at deployed.Location) databases.Database {
	return databases.Database{Name: binding.Database, Owner: at.Database.Owner}
}

func (u *databaseUser) activate(ctx context.Context, binding *record.Binding) error {
	db, err := u.open(ctx)
	if err != nil {
		return err
	}
	return deployed.Trouble(db.Admin.AllowLogin(ctx, binding.User))
}

func (u *databaseUser) isActive(ctx context.Context, binding *record.Binding) (bool, error) {
	db, err := u.open(ctx)
	if err != nil {
		return false, err
	}
	users, err := db.Admin.Users(ctx, databaseOf(binding, db.Location))
	if errors.Is(err, databases.ErrNoDatabase) {
		return false, nil
	}
	return slices.Contains(users, binding.User), deployed.Trouble(err)
}

func (u *databaseUser) recall(ctx context.Context, binding *record.Binding) (Answer, error) {
	at, err := u.Locate(ctx)
	if err != nil {
		return Answer{}, err
	}
	value, err := u.Vault.CredHub.Get(ctx, u.secretPath(binding))
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	password, isText := value.(string)
	if !isText {
		return Answer{}, lifecycle.UpstreamError{Cause: errors.New(u.secretPath(binding) + " in CredHub is not a password")}
	}
	return u.answer(ctx, at.Server, binding, password)
}

func (u *databaseUser) revoke(ctx context.Context, binding *record.Binding) error {
	db, err := u.open(ctx)
	if err != nil {
		return err
	}
	return deployed.Trouble(db.Admin.RemoveUser(ctx, databaseOf(binding, db.Location), binding.User))
}

// answer has what every app expects, and what the service's template adds to that.
func (u *databaseUser) answer(ctx context.Context, server databases.Server, binding *record.Binding, password string) (Answer, error) {
	credentials := credentialsOf(server, binding, password)
	if u.Service == nil || u.Service.Credentials == nil || !u.HasDatabase() {
		return Answer{Credentials: credentials}, nil
	}
	more, err := u.Fill(ctx, u.Service.Credentials, map[string]any{service.BindingVariable: maps.Clone(credentials)})
	maps.Copy(credentials, more)
	return Answer{Credentials: credentials}, err
}

func credentialsOf(server databases.Server, binding *record.Binding, password string) map[string]any {
	address := net.JoinHostPort(server.Host, strconv.Itoa(server.Port))
	uri := url.URL{Scheme: string(server.Driver), User: url.UserPassword(binding.User, password), Host: address, Path: "/" + binding.Database, RawPath: "/" + url.PathEscape(binding.Database)}
	jdbc, query := uri, url.Values{"user": {binding.User}, "password": {password}}
	if server.Driver == databases.Postgres {
		jdbc.Scheme = "postgresql"
	}
	// An app verifies the server only if it is given ca_certificate, which no URL can hold.
	if !server.NoTLS && server.Driver == databases.Postgres {
		uri.RawQuery = "sslmode=require"
		query.Set("sslmode", "require")
	} else if !server.NoTLS {
		query.Set("useSSL", "true")
		query.Set("requireSSL", "true")
	}
	jdbc.User, jdbc.RawQuery = nil, query.Encode()
	credentials := map[string]any{
		"uri": uri.String(), "jdbcUrl": "jdbc:" + jdbc.String(), "hostname": server.Host, "port": json.Number(strconv.Itoa(server.Port)),
		"name": binding.Database, "username": binding.User, "password": password,
	}
	if server.CACert != "" {
		credentials["ca_certificate"] = server.CACert
	}
	return credentials
}
