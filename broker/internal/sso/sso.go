// Package sso is Cloud Foundry's dashboard single sign-on: UAA's authorization code flow, sessions
// in sealed cookies, and Cloud Controller's word on what a user may do with an instance.
package sso

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

const (
	loginLife = 15 * time.Minute
	// SessionLife is how long a session lasts, unless its user logs out.
	SessionLife = time.Hour
	// patience is how long a page waits for Cloud Controller and UAA.
	patience    = 10 * time.Second
	shortestKey = 32
)

// The errors of a login that the user can start again.
var (
	ErrNoLogin  = errors.New("the browser has no login under way with this state")
	ErrDeclined = errors.New("UAA gave no authorization code")
)

// ErrTooLarge says that a browser could not keep a session.
var ErrTooLarge = errors.New("UAA's token is too large")

// A Gate lets the users of some foundations in. It keeps nothing, so any replica can finish what another began.
type Gate struct {
	// Controllers are by the name of their platform.
	Controllers map[string]*cloudcontroller.Client
	// ClientOf returns the UAA client of a service's dashboards.
	ClientOf func(service string) cloudcontroller.DashboardClient

	jar jar
	key string
}

// New returns a gate for the site at an address. An error about the keys is an *outbound.OptionError.
func New(address string, keys []string, now func() time.Time) (*Gate, error) {
	if len(keys) == 0 {
		return nil, &outbound.OptionError{Key: "session_keys", Problem: "needs at least one key; make it with `openssl rand -base64 32`"}
	}
	for n, key := range keys {
		if len(key) < shortestKey {
			return nil, &outbound.OptionError{Key: fmt.Sprintf("session_keys[%d]", n), Problem: fmt.Sprintf("must have at least %d characters; make it with `openssl rand -base64 32`", shortestKey)}
		}
	}
	jar, err := newJar(keys, strings.HasPrefix(address, "https:"), now)
	return &Gate{jar: jar, key: keys[0]}, err
}

// A Login is one that is under way.
type Login struct {
	Platform, Service string
	// InstanceID is the instance whose page the user wants.
	InstanceID string
}

type pendingLogin struct {
	Login
	Verifier string
}

// Begin sends a browser to its platform's login. Each login has its own cookie, so that several tabs can log in at once.
func (g *Gate) Begin(w http.ResponseWriter, r *http.Request, l Login) error {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	address, err := g.Controllers[l.Platform].LoginURL(ctx, g.ClientOf(l.Service), state, verifier)
	if err == nil {
		err = put(g.jar, w, "login."+state, pendingLogin{l, verifier}, loginLife)
	}
	if err == nil {
		http.Redirect(w, r, address, http.StatusSeeOther)
	}
	return err
}

// A User is one of a platform's.
type User struct{ Platform, ID string }

// A Session names what a logout ends: the user's sessions up to a generation.
type Session struct {
	User
	Generation int
}

type sessionCookie struct {
	UserID, UserName, Token string
	Generation              int
}

func (c sessionCookie) at(platform string) Session {
	return Session{User{platform, c.UserID}, c.Generation}
}

// Finish takes a browser back from the login, and gives it a session of the generation
// that is next for its user. Unless the error is ErrNoLogin, it returns the login.
func (g *Gate) Finish(w http.ResponseWriter, r *http.Request, next func(User) (generation int, err error)) (Login, error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	query := r.URL.Query()
	name := "login." + query.Get("state")
	l, found := get[pendingLogin](g.jar, r, name)
	controller := g.Controllers[l.Platform]
	if !found || controller == nil {
		return Login{}, ErrNoLogin
	}
	g.jar.drop(w, r, name)
	if query.Get("code") == "" {
		return l.Login, fmt.Errorf("%w: %.100q", ErrDeclined, query.Get("error"))
	}
	user, err := controller.Redeem(ctx, g.ClientOf(l.Service), query.Get("code"), l.Verifier)
	if err != nil {
		return l.Login, err
	}
	// A token that is refused from the start would send the browser round for ever.
	if _, err := controller.Permissions(ctx, user.Token.AccessToken, l.InstanceID); err != nil {
		return l.Login, err
	}
	generation, err := next(User{l.Platform, user.ID})
	if err != nil {
		return l.Login, err
	}
	return l.Login, put(g.jar, w, "session."+l.Platform, sessionCookie{user.ID, user.Name, user.Token.AccessToken, generation}, SessionLife)
}

// A Visitor is a user, and what their platform lets them do with one instance.
type Visitor struct {
	Platform, UserID, UserName string
	Session                    Session
	cloudcontroller.Permissions
}

// Check asks a platform about the browser's user, every time. It returns nil if the browser has no session there.
func (g *Gate) Check(r *http.Request, platform, instanceID string) (*Visitor, error) {
	s, found := get[sessionCookie](g.jar, r, "session."+platform)
	if !found {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	permissions, err := g.Controllers[platform].Permissions(ctx, s.Token, instanceID)
	if errors.Is(err, cloudcontroller.ErrTokenRefused) || errors.Is(err, cloudcontroller.ErrScope) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Visitor{platform, s.UserID, s.UserName, s.at(platform), permissions}, nil
}

// End removes the browser's sessions, and returns them. Refusing a copy of one is the caller's job.
func (g *Gate) End(w http.ResponseWriter, r *http.Request) (ended []Session) {
	for platform := range g.Controllers {
		if s, found := get[sessionCookie](g.jar, r, "session."+platform); found {
			ended = append(ended, s.at(platform))
		}
		g.Drop(w, r, platform)
	}
	return ended
}

// Drop removes the browser's session at one platform.
func (g *Gate) Drop(w http.ResponseWriter, r *http.Request, platform string) {
	g.jar.drop(w, r, "session."+platform)
}

// Pick returns a number below n that is the same for a text on every replica, and that no visitor can foretell.
func (g *Gate) Pick(text string, n int) int {
	mac := hmac.New(sha256.New, []byte(g.key))
	mac.Write([]byte(text))
	return int(binary.BigEndian.Uint16(mac.Sum(nil))) % n
}
