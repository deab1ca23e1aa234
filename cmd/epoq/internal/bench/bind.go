package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const databaseKey = `database:
  driver: postgres
  host: %s
  port: %d
  name: ((parameters.database))
  admin: {username: %s, password: ((admin_password))}
  ca_cert: ((server_tls.ca))
`

// measureBind binds one instance again and again, on a local PostgreSQL with TLS and the simulated
// CredHub. The other side makes two commits to a copy of the repository, has CredHub generate a
// password, and has the driver make a user and let it in. Then all clients bind at once, and each must
// be able to log in.
func (l *lab) measureBind(ctx context.Context) (rows []row, err error) {
	const measure = "A bind, with a user on PostgreSQL"
	server, err := localserver.Start(ctx, localserver.PostgreSQL, localserver.Options{})
	if errors.Is(err, localserver.ErrNotInstalled) {
		l.say("%v", err)
		return []row{{measure: measure, epoq: "not measured"}}, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	credHub, err := simulator.Start(simulator.Options{})
	if err != nil {
		return nil, err
	}
	defer credHub.Close()
	s, err := l.databaseSite(ctx, server, credHub)
	if err != nil {
		return nil, err
	}

	var ours, theirs samples
	var together float64
	err = l.withBroker(ctx, s, func(b *broker) error {
		if err := l.createReady(ctx, s, b); err != nil {
			return err
		}
		parts, err := l.newBindParts(ctx, s, server, credHub)
		if err != nil {
			return err
		}
		if ours, theirs, err = l.sampleBinds(ctx, b, parts); err != nil {
			return err
		}
		together, err = l.bindAtOnce(ctx, b, server)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.say("a bind: Epoq %s, its parts %s", ours.span(duration), theirs.span(duration))
	return []row{{
		measure: measure,
		epoq:    fmt.Sprintf("%s; %d at once in %s, none refused", duration(ours.median()), l.clients, duration(together)),
		against: duration(theirs.median()) + ", its SQL, CredHub call and commits alone",
		verdict: atMost(ours.median()/theirs.median(), 2),
	}}, nil
}

// databaseSite returns a site with no instance, whose service has its database on the server.
func (l *lab) databaseSite(ctx context.Context, server *localserver.Server, credHub *simulator.Director) (site, error) {
	variables := "/" + credHub.Name() + "/" + alias + "_" + seed.id() + "/"
	credHub.SetCredential(variables+"admin_password", "password", server.Password)
	credHub.SetCredential(variables+"server_tls", "json", map[string]any{"ca": server.CACert})
	s := l.newSite("bind")
	s.pipeline = fmt.Sprintf("%s\ncredhub: {url: %q, director_name: %q, ca_cert: %q, client: %q, client_secret: %q}",
		external, credHub.CredHubURL(), credHub.Name(), credHub.CACert(), credHub.Client(), credHub.ClientSecret())
	model := modelFiles()
	model["services/store.yml"] = strings.Replace(serviceFile, "bindable: false", "bindable: true", 1) +
		fmt.Sprintf(databaseKey, server.Host, server.Port, server.Username)
	if err := errors.Join(s.templates.create(ctx), s.secrets.create(ctx)); err != nil {
		return s, err
	}
	return s, s.templates.commit(ctx, slices.Values([]files{model}))
}

// createReady makes the seed, and returns once its success is on record.
func (l *lab) createReady(ctx context.Context, s site, b *broker) error {
	operation, err := b.create(ctx, seed)
	if err != nil {
		return err
	}
	accepted, err := s.seedContents(ctx)
	if err != nil {
		return err
	}
	_, err = l.deploySeed(ctx, s, b, epoqOf(operation), accepted)
	return err
}

// sampleBinds has the broker bind, and its parts run alone, in turn.
func (l *lab) sampleBinds(ctx context.Context, b *broker, parts bindParts) (ours, theirs samples, _ error) {
	for range warmUps + 3*l.samples {
		took, err := timed(func() error {
			_, err := b.bind(ctx)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
		ours = append(ours, took)
		if took, err = timed(func() error { return parts.run(ctx) }); err != nil {
			return nil, nil, err
		}
		theirs = append(theirs, took)
	}
	return ours[warmUps:], theirs[warmUps:], nil
}

// bindAtOnce returns the seconds that a bind by each client takes, and fails unless all can then log in.
func (l *lab) bindAtOnce(ctx context.Context, b *broker, server *localserver.Server) (float64, error) {
	users := make([]databases.User, l.clients)
	took, err := timed(func() error {
		return atOnce(l.clients, func(n int) (err error) {
			users[n], err = b.bind(ctx)
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	for _, user := range users {
		db, err := server.Open(user.Name, user.Password, seed.database())
		if err != nil {
			return 0, err
		}
		if err := errors.Join(db.PingContext(ctx), db.Close()); err != nil {
			return 0, fmt.Errorf("logging in with a binding's credentials: %w", err)
		}
	}
	return took, nil
}

// bind makes a new binding of the seed.
func (b *broker) bind(ctx context.Context) (databases.User, error) {
	id := strings.ToLower(rand.Text())
	body := fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"bind_resource":{"app_guid":%q},"context":%s}`, serviceID, planID, id, seed.context())
	status, reply, err := b.call(ctx, http.MethodPut, seed, seed.route()+"/service_bindings/"+id, body)
	if err != nil {
		return databases.User{}, err
	}
	var answer struct {
		Credentials struct{ Username, Password string }
	}
	if status != http.StatusCreated || json.Unmarshal(reply, &answer) != nil {
		return databases.User{}, fmt.Errorf("a bind got %d %s", status, reply)
	}
	return databases.User{Name: answer.Credentials.Username, Password: answer.Credentials.Password}, nil
}
