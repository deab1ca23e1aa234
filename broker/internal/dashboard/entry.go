package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/sso"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const maxForm = 64 << 10

// A visit is a request from someone whom Cloud Controller has just allowed to see the instance.
type visit struct {
	*sso.Visitor
	w       http.ResponseWriter
	request *http.Request
	id      string
}

// A subject is a visit's instance, as git shows it.
type subject struct {
	lifecycle.Instance
	view    fleet.View
	service *service.Service
}

func pathOf(id string) string { return fleet.DashboardPath + id }

// admitting asks Cloud Controller before each page and each action. Until that has said
// yes, no answer depends on whether the instance exists.
func (s *Site) admitting(serve func(visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		id := r.PathValue("id")
		switch err := r.ParseForm(); {
		case !record.ValidID(id):
			noSuchPage.write(w, frame{})
			return
		case err != nil:
			unreadableForm.write(w, frame{})
			return
		case r.PostForm.Get("do") == "logout":
			s.logOut(w, r).linking("Log in again", pathOf(id)).write(w, frame{})
			return
		}
		visitor, err := s.admit(w, r, id)
		if visitor != nil {
			err = serveVisit(visit{visitor, w, r, id}, serve)
		}
		if errors.Is(err, errLoggedOut) {
			s.Gate.Drop(w, r, visitor.Platform)
			sessionEnded.recalling(r.PostForm).linking("Log in again", pathOf(id)).write(w, frame{})
		} else if err != nil {
			s.noticeOf(r, err).write(w, frameFor(visitor))
		}
	}
}

// serveVisit acts as the visitor's platform, and takes a form only from one who manages the instance.
func serveVisit(x visit, serve func(visit) error) error {
	ctx := fleet.As(x.request.Context(), fleet.Caller{Platform: x.Platform, Username: fleet.DashboardLogin, User: x.UserID, UserName: x.UserName})
	if x.request.Method == http.MethodPost {
		if !x.Manage {
			return onlyReader.linking("Back to the instance", pathOf(x.id))
		}
		ctx = context.WithoutCancel(ctx) // a second click drops the first one's connection, and must not cut its work short
	}
	x.request = x.request.WithContext(ctx)
	return serve(x)
}

// admit returns a visitor who may see the instance. With neither a visitor nor an error, it has answered the request.
func (s *Site) admit(w http.ResponseWriter, r *http.Request, id string) (*sso.Visitor, error) {
	platforms, svc, err := s.loginsFor(id)
	if err != nil {
		return nil, err
	}
	var denied *sso.Visitor // is logged in, and may not see the instance
	var untried []string
	var unreachable error
	for _, platform := range platforms {
		switch visitor, err := s.Gate.Check(r, platform, id); {
		case err != nil:
			unreachable = platformError{err}
		case visitor == nil:
			untried = append(untried, platform)
		case visitor.Read:
			return visitor, nil
		default:
			denied = visitor
		}
	}
	chosen := r.URL.Query().Get("platform")
	if len(platforms) == 1 {
		chosen = platforms[0]
	}
	switch {
	case len(untried) == 0 && unreachable != nil:
		return nil, unreachable
	case len(untried) == 0:
		notFound.write(w, frameFor(denied))
	case r.Method == http.MethodPost:
		return nil, sessionEnded.recalling(r.PostForm).linking("Log in again", r.URL.Path)
	case slices.Contains(untried, chosen):
		if err := s.Gate.Begin(w, r, sso.Login{Platform: chosen, Service: svc, InstanceID: id}); err != nil {
			return nil, platformError{err}
		}
	default:
		choice := choosePlatform
		for _, platform := range untried {
			choice = choice.linking(s.Gate.Controllers[platform].Host(), pathOf(id)+"?platform="+platform)
		}
		choice.write(w, frameFor(denied))
	}
	return nil, nil
}

// loginsFor returns the platforms at which an instance's users log in, and the service whose client they
// use. An id that has no dashboard gets a steady choice among those that others get, and so looks like them.
func (s *Site) loginsFor(id string) (platforms []string, svc string, err error) {
	v, err := s.Fleet.Cached()
	if err != nil {
		return nil, "", err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return nil, "", err
	}
	dashboards := s.Fleet.Dashboards
	type login struct{ owner, service string }
	var logins []login
	for _, svc := range catalog.Services {
		for _, platform := range dashboards.Platforms {
			if dashboards.Serves(svc, platform) && len(svc.OfferedTo(platform).Catalog.Plans) > 0 {
				logins = append(logins, login{platform, svc.Name})
			}
		}
		if svc.HasDashboard && len(dashboards.Platforms) > 1 {
			logins = append(logins, login{"", svc.Name}) // an instance from before platforms had names
		}
	}
	if len(logins) == 0 && catalog.Incomplete {
		return nil, "", brokenService
	} else if len(logins) == 0 {
		return nil, "", notFound
	}
	found := logins[s.Gate.Pick(id, len(logins))]
	// Why an instance cannot be read is told once its user has logged in.
	if i, _ := v.Instance(id); i.Record != nil && dashboards.Serves(v.ServiceOf(i.Record), cmp.Or(i.Record.Owner, dashboards.Platforms[0])) {
		found = login{i.Record.Owner, v.ServiceOf(i.Record).Name}
	}
	if found.owner == "" {
		return dashboards.Platforms, found.service, nil
	}
	return []string{found.owner}, found.service, nil
}

func (s *Site) finishLogin(w http.ResponseWriter, r *http.Request) {
	var gitErr error // not the platform's fault
	login, err := s.Gate.Finish(w, r, func(user sso.User) (generation int, _ error) {
		generation, gitErr = s.nextGeneration(r.Context(), user)
		return generation, gitErr
	})
	switch {
	case gitErr != nil:
		s.noticeOf(r, gitErr).linking("Try again", pathOf(login.InstanceID)).write(w, frame{})
	case err == nil:
		http.Redirect(w, r, pathOf(login.InstanceID), http.StatusSeeOther)
	case errors.Is(err, sso.ErrNoLogin):
		loginLost.write(w, frame{})
	default:
		s.noticeOf(r, platformError{err}).linking("Try again", pathOf(login.InstanceID)).write(w, frame{})
	}
}

// look reads git afresh if it can. The view has only the instances of the visitor's platform.
func (s *Site) look(x visit) (subject, error) {
	v, err := s.Fleet.Best(x.request.Context())
	if err != nil {
		return subject{}, err
	}
	return s.subjectIn(v, x)
}

// subjectIn is the only way to an instance, so a logout counts on the very view that is shown or acted on.
func (s *Site) subjectIn(v fleet.View, x visit) (subject, error) {
	if err := s.refuseEnded(v, x.Session); err != nil {
		return subject{}, err
	}
	i, err := v.InstanceWithValues(x.id)
	if err != nil {
		return subject{}, err
	}
	if state := i.State(v.Now); state == lifecycle.Absent || state == lifecycle.Deleted {
		return subject{}, v.UnlessStale(cmp.Or(v.Vanished(i, x.id), error(notFound)))
	}
	switch svc := v.ServiceOf(i.Record); {
	case svc == nil:
		return subject{}, brokenService
	case !s.Fleet.Dashboards.Serves(svc, x.Platform):
		return subject{}, v.UnlessStale(notFound)
	default:
		return subject{i, v, svc}, nil
	}
}

// name is what its tenant calls the instance.
func (t subject) name() string { return cmp.Or(t.Running(t.view.Now).Name, t.Record.InstanceID) }

// extensions returns those that the instance's tenants may use. To them no other exists.
func (t subject) extensions() (offered []*service.Extension) {
	for n := range t.service.Extensions {
		if e := &t.service.Extensions[n]; e.Tenants && t.service.Offers(e, t.Running(t.view.Now).PlanID) {
			offered = append(offered, e)
		}
	}
	return offered
}

// extension finds a proxy, or else one that a button runs. A restore is neither.
func (t subject) extension(name string, proxy bool) (*service.Extension, error) {
	for _, e := range t.extensions() {
		if e.Name() == name && (e.Proxy != nil) == proxy && e.Transfer != record.Restore {
			return e, nil
		}
	}
	return nil, noSuchPage
}
