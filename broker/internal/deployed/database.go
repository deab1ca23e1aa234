package deployed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Servers has one replica's connections to the instances' databases. It must not be copied.
type Servers struct {
	// pools has a *databases.Pool by director, since two directors' networks may have the same addresses.
	pools sync.Map
}

// A Location says where an instance's data is. Its Server has no login.
type Location struct {
	Server   databases.Server
	Database databases.Database
}

// A Database is a Location with the admin's way in.
type Database struct {
	Location
	Admin databases.Admin
}

// HasDatabase reports whether the instance has one of its own, or is one on its parent.
func (i Instance) HasDatabase() bool {
	return i.Record.IsDatabase() || i.Service != nil && i.Service.Database != nil
}

// NeverHadDatabase reports whether a database that is missing is yet to be made, as far as git shows. Otherwise it is lost, or has been renamed.
func (i Instance) NeverHadDatabase() bool {
	bindings, err := i.View.Reader.Bindings(i.View.Templates, i.Record.InstanceID)
	if err != nil || i.Record.IsDatabase() { // a child's was made with the child
		return false
	}
	return !slices.ContainsFunc(bindings, func(b *record.Binding) bool { return b.Database != "" && b.Pending == "" })
}

// Host returns the instance whose deployment runs the server: this one, or its parent.
func (i Instance) Host() (Instance, error) {
	if !i.Record.IsDatabase() {
		return i, nil
	}
	parent, err := i.View.Host(i.Record)
	if err == nil {
		parent, err = i.View.WithValues(parent)
	}
	if err != nil {
		return Instance{}, err
	}
	return Of(i.View, i.Vault, parent), nil
}

// Locate needs neither the admin's password nor the server.
func (i Instance) Locate(ctx context.Context) (Location, error) {
	return i.locate(ctx, false)
}

// Open returns the way into an instance's database. It does not connect yet.
func (s *Servers) Open(ctx context.Context, i Instance) (Database, error) {
	found, err := i.locate(ctx, true)
	if err != nil {
		return Database{}, err
	}
	var dial databases.Dialer
	director := i.Vault.Director
	if director.Dial != nil {
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return director.Dial(ctx, i.Record.Host(), address)
		}
	}
	pool, _ := s.pools.LoadOrStore(director, &databases.Pool{})
	admin := pool.(*databases.Pool).Admin(found.Server, dial)
	found.Server.Username, found.Server.Password = "", ""
	return Database{found, admin}, nil
}

func (i Instance) locate(ctx context.Context, withLogin bool) (Location, error) {
	host, err := i.Host()
	if err != nil {
		return Location{}, err
	}
	host, err = host.withDatabase()
	if err != nil {
		return Location{}, lifecycle.SetupError{Cause: err}
	}
	settings := host.Service.Database
	template := service.DatabaseTemplate(settings)
	if withLogin {
		maps.Copy(template, service.AdminTemplate(settings))
	}
	filled, err := host.Fill(ctx, template, nil)
	if err != nil {
		return Location{}, err
	}
	found, err := locationOf(settings, filled)
	if err != nil {
		return Location{}, lifecycle.SetupError{Cause: fmt.Errorf("the service %s: %w", host.Service.Name, err)}
	}
	if i.Record.IsDatabase() {
		found.Database = databases.Database{Name: i.Record.Parent.Database}
		return found, nil
	}
	return found, checkOwnName(found)
}

// withDatabase returns an instance whose Service has one. After a rollback to a version with
// none, the users and children are still on the server, and the service file says how to reach them.
func (i Instance) withDatabase() (Instance, error) {
	if i.Service == nil {
		return i, fmt.Errorf("the file of the service %s is broken or gone, so its database cannot be found", i.Record.Service)
	}
	i.Service = new(*i.Service)
	i.Service.Database = cmp.Or(i.Service.Database, i.View.ServiceOf(i.Record).Database)
	if i.Service.Database == nil {
		return i, fmt.Errorf("the service %s has no database any more: put that key back", i.Service.Name)
	}
	return i, nil
}

func locationOf(settings *record.Database, filled map[string]any) (Location, error) {
	texts := map[string]string{}
	for key, value := range filled {
		text, err := service.AsText(value, key)
		if err != nil {
			return Location{}, fmt.Errorf("database.%s must be a text or a number; name one key of its variable, as in ((server_tls.ca))", key)
		}
		texts[key] = text
	}
	port, err := strconv.ParseUint(texts["port"], 10, 16)
	if err != nil {
		return Location{}, errors.New("database.port is not a port's number")
	}
	return Location{
		Server: databases.Server{
			Driver: databases.Driver(settings.Driver), Host: texts["host"], Port: int(port), CACert: texts["ca_cert"], NoTLS: !settings.UsesTLS(),
			Username: texts["admin.username"], Password: texts["admin.password"],
		},
		Database: databases.Database{Name: texts["name"], Owner: texts["owner"]},
	}, nil
}

// checkOwnName refuses a name, which may be a tenant's choice, that is the server's or a child's.
func checkOwnName(found Location) error {
	err := databases.CheckName(found.Server.Driver, found.Database.Name)
	if strings.HasPrefix(strings.ToLower(found.Database.Name), databases.Prefix) {
		err = fmt.Errorf("a name that starts with %s is kept for children", databases.Prefix)
	}
	if err != nil {
		return lifecycle.Refuse(lifecycle.NotPossible, "The name of the instance's database cannot be used: %v.", err)
	}
	return nil
}

// Trouble returns an Admin's error with what a tenant may be told of it, and nil for nil.
func Trouble(err error) error {
	var text string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, databases.ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
		text = "The instance's database is down, or does not answer. Try again later."
	case errors.Is(err, databases.ErrBusy):
		text = "A session on the instance's database holds a lock that this needs. Try again when it has ended."
	case errors.Is(err, databases.ErrNoDatabase):
		text = "The instance's database is missing from its server, and no empty one was made in its place."
	case errors.Is(err, databases.ErrLoginRefused):
		text = "The instance's database refuses the broker's login."
	case errors.Is(err, databases.ErrUntrusted):
		text = "The broker does not trust the certificate of the instance's database."
	default:
		text = "The instance's database has refused the change."
	}
	return lifecycle.UpstreamError{Cause: err, Description: text}
}
