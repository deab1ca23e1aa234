package deployed

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// Script returns a script of author's service file, with the values of i. author is i or its Host, and
// the director's variables are always the host's. user is the one made for the script, if it needs one.
func (i Instance) Script(ctx context.Context, script service.Script, author Instance, user databases.User) (string, error) {
	host, err := i.Host()
	if err != nil {
		return "", err
	}
	values := map[string]any{service.BindingVariable + ".username": user.Name, service.BindingVariable + ".password": user.Password}
	if script.NeedsDatabase() {
		found, err := i.locate(ctx, true)
		if err != nil {
			return "", err
		}
		maps.Copy(values, found.scriptValues())
	}
	for name, variable := range script.Template() {
		source := host
		if service.FromBroker(name) {
			source = author
		}
		if values[name], err = source.fillOne(ctx, variable); err != nil {
			return "", err
		}
	}
	text, err := script.With(values)
	if err != nil {
		return "", lifecycle.SetupError{Cause: fmt.Errorf("the backups of the service %s: %w", author.Record.Service, err)}
	}
	return text, nil
}

// fillOne is Fill for a variable that the service's bindings may not have.
func (i Instance) fillOne(ctx context.Context, variable any) (any, error) {
	const key = "backups"
	if i.Service == nil {
		return nil, lifecycle.SetupError{Cause: fmt.Errorf("the file of the service %s is broken or gone", i.Record.Service)}
	}
	i.Service = new(*i.Service)
	i.Service.Credentials, i.Service.Database = map[string]any{key: variable}, nil
	filled, err := i.Fill(ctx, i.Service.Credentials, nil)
	return filled[key], err
}

func (l Location) scriptValues() map[string]any {
	values := map[string]any{}
	for key, value := range map[string]string{
		"host": l.Server.Host, "port": strconv.Itoa(l.Server.Port), "ca_cert": l.Server.CACert, "name": l.Database.Name, "owner": l.Database.Owner,
		"admin.username": l.Server.Username, "admin.password": l.Server.Password,
	} {
		values[service.DatabaseVariable+"."+key] = value
	}
	return values
}
