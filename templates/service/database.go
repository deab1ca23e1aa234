package service

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// ReadOnlyKey is the parameter of a binding that asks for a user who can only read.
const ReadOnlyKey = "readOnly"

// BindingVariable is the variable of a credentials template that has what a database's binding gets anyway.
const BindingVariable = "binding"

// BindingKeys are the keys of that variable.
var BindingKeys = []string{"ca_certificate", "hostname", "jdbcUrl", "name", "password", "port", "uri", "username"}

var defaultPorts = map[string]string{"postgres": "5432", "mysql": "3306"}

// DatabaseTemplate returns the texts that say where a database is, by their keys in the service file.
func DatabaseTemplate(d *record.Database) map[string]any {
	return map[string]any{"host": d.Host, "port": cmp.Or(d.Port, defaultPorts[d.Driver]), "name": d.Name, "ca_cert": d.CACert, "owner": d.Owner}
}

// AdminTemplate is DatabaseTemplate for the admin's login.
func AdminTemplate(d *record.Database) map[string]any {
	return map[string]any{"admin.username": d.Admin.Username, "admin.password": d.Admin.Password}
}

// MakesUsers reports whether the service's bindings may be users of a database: its own, or one on its parent.
func (s *Service) MakesUsers() bool { return s.Database != nil || s.Hosted() }

// namesDatabase reports whether the parameter that some keys lead to is a part of the database's name.
func (s *Service) namesDatabase(keys []string) bool {
	return s.Database != nil && slices.Contains(placeholdersIn(s.Database.Name), "parameters."+strings.Join(keys, "."))
}

func (c *checker) database() {
	d := c.Database
	if d == nil {
		return
	}
	c.require(defaultPorts[d.Driver] != "", "database.driver", "must be postgres, or mysql for MySQL and MariaDB; any other engine needs an adapter")
	c.text(d.Host, "database.host")
	c.text(d.Name, "database.name")
	c.text(d.Admin.Username, "database.admin.username")
	c.require(len(placeholdersIn(d.Admin.Password)) > 0, "database.admin.password", "must be a variable, such as ((admin_password)), since service files are in git")
	c.require(d.UsesTLS() || d.CACert == "", "database.ca_cert", "has no use with tls: false; remove one of them")
	if d.Port != "" && len(placeholdersIn(d.Port)) == 0 {
		_, err := strconv.ParseUint(d.Port, 10, 16)
		c.require(err == nil, "database.port", "must be a number up to 65535, or a variable")
	}
	template := DatabaseTemplate(d)
	maps.Copy(template, AdminTemplate(d))
	for _, key := range slices.Sorted(maps.Keys(template)) {
		c.noError(checkTemplate(template[key]), "database."+key)
		for _, name := range variablesIn(template[key]) {
			c.require(key == "name" || !isTenants(name), "database."+key, "cannot use ((%s)), since no tenant may steer where or how the admin logs in", name)
		}
	}
}

// besideUsers checks a credentials template that adds to what a database's binding gets.
func (c *checker) besideUsers(template map[string]any, mapKey string) {
	var admin []string
	if c.Database != nil {
		admin = placeholdersIn(c.Database.Admin.Password)
	}
	for _, name := range slices.Sorted(maps.Keys(template)) {
		key, variables := mapKey+"."+name, variablesIn(template[name])
		for _, variable := range variables {
			inner, isBindings := strings.CutPrefix(variable, BindingVariable+".")
			c.require(!isBindings || slices.Contains(BindingKeys, inner), key, "((%s)) is not known; use one of %s", variable, strings.Join(BindingKeys, ", "))
			givesAdmin := slices.ContainsFunc(admin, func(password string) bool { return strings.HasPrefix(password+".", variable+".") })
			c.require(!givesAdmin, key, "would give every app the admin's password; use ((binding.password))")
		}
		isLogin := template[name] != nil && slices.Contains([]string{"username", "password", "uri", "jdbcUrl"}, name)
		usesOwnUser := slices.ContainsFunc(variables, func(variable string) bool { return strings.HasPrefix(variable, BindingVariable+".") })
		c.require(!isLogin || usesOwnUser, key, "would replace the binding's own user with a login that no unbind revokes; remove it, or use ((binding.username)) and ((binding.password))")
	}
}

// waysToBind checks that the service has at most one.
func (c *checker) waysToBind() {
	c.require(c.Database == nil || c.NestedBroker == nil || c.Hosted(), "database", "cannot be used with nested_broker; keep one of them")
	if c.Adapter == "" {
		return
	}
	c.require(repofs.PlainName.MatchString(c.Adapter), "adapter", "must be a name under adapters in the configuration, in %s; the program is named there", plainLetters)
	others := c.Database != nil || c.HasOwnBroker() || c.hasCredentials()
	c.require(!others, "adapter", "cannot be used with database, nested_broker or credentials; keep one of them")
}
