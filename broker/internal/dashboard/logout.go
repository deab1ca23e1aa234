package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/sso"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A copy of a cookie outlives its removal from the browser, and Cloud Controller takes a token
// until it expires. So a logout is a commit. It ends a generation of the user's sessions, and
// the next login begins another. Only the first logout of a generation commits, so the
// limit on commits is one on logins, and no logout is ever refused.

const (
	// maxLogouts is how often a user may log out within sso.SessionLife, and still log in.
	maxLogouts = 10
	// keepLogouts leaves room for the replicas' clocks to differ.
	keepLogouts = 2 * sso.SessionLife
)

var errLoggedOut = errors.New("the session's user has logged out")

type logouts []record.Logout

func (all logouts) of(user sso.User) logouts {
	return slices.DeleteFunc(slices.Clone(all), func(l record.Logout) bool { return l.Platform != user.Platform || l.User != user.ID })
}

func (all logouts) since(start time.Time) logouts {
	return slices.DeleteFunc(slices.Clone(all), func(l record.Logout) bool { return l.At.Before(start) })
}

// generation returns the first generation of a user's sessions that has not ended.
func (all logouts) generation(user sso.User) (first int) {
	for _, l := range all.of(user) {
		first = max(first, l.Generation+1)
	}
	return first
}

func (all logouts) ended(session sso.Session) bool {
	return session.Generation < all.generation(session.User)
}

func logoutOf(session sso.Session, at time.Time) record.Logout {
	return record.Logout{Platform: session.Platform, User: session.ID, Generation: session.Generation, At: at.UTC().Truncate(time.Second)}
}

func sessionOf(l record.Logout) sso.Session {
	return sso.Session{User: sso.User{Platform: l.Platform, ID: l.User}, Generation: l.Generation}
}

// uncommitted are the logouts that a replica has taken and git has not, one for each user.
type uncommitted struct {
	mu   sync.Mutex
	list logouts
}

func (u *uncommitted) add(session sso.Session, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.list = u.list.since(now.Add(-keepLogouts))
	if u.list.ended(session) {
		return
	}
	u.list = slices.DeleteFunc(u.list, func(l record.Logout) bool { return sessionOf(l).User == session.User })
	u.list = append(u.list, logoutOf(session, now))
}

func (u *uncommitted) all() logouts {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.list)
}

func (u *uncommitted) remove(committed logouts) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.list = slices.DeleteFunc(u.list, func(l record.Logout) bool { return committed.ended(sessionOf(l)) })
}

// logoutsIn returns the logouts of a view, and those that are yet to reach git.
func (s *Site) logoutsIn(v fleet.View) (logouts, error) {
	committed, err := v.Reader.Logouts(v.Templates)
	return append(committed, s.uncommitted.all()...), err
}

// refuseEnded refuses a session whose user has logged out since it began.
func (s *Site) refuseEnded(v fleet.View, session sso.Session) error {
	all, err := s.logoutsIn(v)
	if err != nil {
		return err
	}
	if all.ended(session) {
		return errLoggedOut
	}
	return nil
}

// nextGeneration returns the generation of a user who logs in now.
func (s *Site) nextGeneration(ctx context.Context, user sso.User) (int, error) {
	v, err := s.Fleet.Best(ctx)
	if err != nil {
		return 0, err
	}
	all, err := s.logoutsIn(v)
	if err != nil {
		return 0, err
	}
	if len(all.of(user).since(s.Fleet.Now().Add(-sso.SessionLife))) >= maxLogouts {
		return 0, tooManyLogins
	}
	return all.generation(user), nil
}

// logOut ends the browser's sessions, and returns what its user is told.
func (s *Site) logOut(w http.ResponseWriter, r *http.Request) notice {
	sessions := s.Gate.End(w, r)
	if len(sessions) == 0 {
		return loggedOut
	}
	for _, session := range sessions {
		s.uncommitted.add(session, s.Fleet.Now())
	}
	if err := s.commitLogouts(context.WithoutCancel(r.Context())); err != nil {
		s.Fleet.Log.Warn("a logout from the dashboard is not in git, so only this replica knows of it", "error", err)
		return loggedOutHere
	}
	return loggedOut
}

func (s *Site) commitLogouts(ctx context.Context) error {
	if s.Fleet.ReadOnly {
		return fleet.ErrReadOnly
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.FollowTimeout)
	defer cancel()
	waiting := s.uncommitted.all()
	err := s.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) { return logoutsChange(v, waiting) })
	if err == nil {
		s.uncommitted.remove(waiting)
	}
	return err
}

func logoutsChange(v fleet.View, waiting logouts) (gitstore.Change, error) {
	committed, err := v.Reader.Logouts(v.Templates)
	if err != nil {
		return gitstore.Change{}, err
	}
	var added logouts
	for _, l := range waiting {
		if session := sessionOf(l); !logouts(committed).ended(session) {
			added = append(added, logoutOf(session, v.Now)) // other replicas have begun such sessions until now
		}
	}
	if len(added) == 0 {
		return gitstore.Change{}, nil
	}
	var edits templates.Edits
	err = edits.PutLogouts(append(logouts(committed).since(v.Now.Add(-keepLogouts)), added...))
	change := gitstore.Change{Message: "Record a logout from the dashboard\n"}
	repos.AddEdits(&change, edits)
	return change, err
}

// Run commits the logouts that git did not take at once, until ctx ends.
func (s *Site) Run(ctx context.Context) {
	for failures, pause := 0, time.Second; background.Sleep(ctx, pause); {
		if len(s.uncommitted.all()) == 0 {
			failures, pause = 0, time.Second
		} else if err := s.commitLogouts(ctx); err != nil { // logOut has logged it
			failures++
			pause = background.RetryAfter(failures, err)
		}
	}
}
