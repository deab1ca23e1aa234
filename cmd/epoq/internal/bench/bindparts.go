package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// bindParts are what no bind can do without, on connections that are open: two commits, one
// call to CredHub, and the SQL that makes a user and lets it in.
type bindParts struct {
	templates  *gitstore.Store
	credHub    *http.Client
	credHubURL string
	admin      databases.Admin
	database   databases.Database
}

// newBindParts works on a copy of the site, and on a database of its own.
func (l *lab) newBindParts(ctx context.Context, of site, server *localserver.Server, credHub *simulator.Director) (bindParts, error) {
	p := bindParts{credHubURL: credHub.CredHubURL(), admin: new(databases.Pool).Admin(server.Server, nil), database: databases.Database{Name: "baseline"}}
	s, err := l.copySite(of, "bind-parts")
	if err != nil {
		return p, err
	}
	if p.templates, err = s.templates.store(); err != nil {
		return p, err
	}
	if p.credHub, err = credHubClient(ctx, credHub); err != nil {
		return p, err
	}
	return p, p.admin.CreateDatabase(ctx, p.database)
}

func (p bindParts) run(ctx context.Context) error {
	key := strings.ToLower(rand.Text())
	binding := record.Binding{InstanceID: seed.id(), BindingID: key, User: databases.Prefix + "u" + key, Database: p.database.Name, Secret: key, Pending: record.Binds}
	if err := p.commit(ctx, binding); err != nil {
		return err
	}
	var password struct{ Value string }
	request := fmt.Sprintf(`{"name":"/baseline/%s","type":"password","mode":"no-overwrite","parameters":{"length":32}}`, key)
	if err := callJSON(ctx, p.credHub, http.MethodPost, p.credHubURL+"/api/v1/data", request, &password); err != nil {
		return err
	}
	if err := p.admin.CreateUser(ctx, p.database, databases.User{Name: binding.User, Password: password.Value}); err != nil {
		return err
	}
	binding.Pending = ""
	if err := p.commit(ctx, binding); err != nil {
		return err
	}
	return p.admin.AllowLogin(ctx, binding.User)
}

func (p bindParts) commit(ctx context.Context, binding record.Binding) error {
	var edits templates.Edits
	if err := edits.PutBinding(&binding); err != nil {
		return err
	}
	changed := files{}
	for path, file := range edits.Write {
		changed[path] = string(file.Data)
	}
	return write(ctx, p.templates, slices.Values([]files{changed}))
}

// credHubClient returns a client that logs in at the UAA which CredHub names.
func credHubClient(ctx context.Context, d *simulator.Director) (*http.Client, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(d.CACert()))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	var info struct {
		UAA struct{ URL string } `json:"auth-server"`
	}
	if err := callJSON(ctx, client, http.MethodGet, d.CredHubURL()+"/info", "", &info); err != nil {
		return nil, err
	}
	login := clientcredentials.Config{ClientID: d.Client(), ClientSecret: d.ClientSecret(), TokenURL: info.UAA.URL + "/oauth/token"}
	return login.Client(context.WithValue(ctx, oauth2.HTTPClient, client)), nil
}

func callJSON[T any](ctx context.Context, client *http.Client, method, url, body string, reply *T) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("%s %s got %s", method, url, response.Status), response.Body.Close())
	}
	return errors.Join(json.NewDecoder(response.Body).Decode(reply), response.Body.Close())
}
