package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/internal/sso"
	"github.com/epoq-broker/epoq/broker/internal/web"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
)

// A notice is an answer that is not the page that was asked for. Its text is for the tenant.
type notice struct {
	status      int
	Title, Text string
	Links       []link
}

type link struct{ Text, Href string }

func say(status int, title, text string) notice {
	return notice{status: status, Title: title, Text: text}
}

var (
	notFound       = say(http.StatusNotFound, "No such instance", "There is no instance at this address, or you have no role in its space. `cf service NAME` prints the address of an instance's dashboard.")
	noSuchPage     = say(http.StatusNotFound, "No such page", "There is nothing at this address. `cf service NAME` prints the address of an instance's dashboard.")
	unreadableForm = say(http.StatusBadRequest, "The form cannot be read", "It is malformed, or larger than 64 KiB. Nothing was done.")
	fromElsewhere  = say(http.StatusForbidden, "The form came from another site", "Nothing was done. Open the dashboard yourself, and use its own forms.")
	onlyReader     = say(http.StatusForbidden, "You may look, but not act", "Nothing was done. This needs the role of space developer.")
	sessionEnded   = say(http.StatusForbidden, "Your session has ended", "Nothing was done. Log in, and try again.")
	loggedOut      = say(http.StatusOK, "You are logged out", "Cloud Foundry may still know this browser. On a shared computer, log out there too.")
	loggedOutHere  = say(http.StatusServiceUnavailable, "You are logged out of this browser only", "The broker could not record the logout. If someone has copied this browser's cookies, they may work for up to an hour. Cloud Foundry may still know this browser too.")
	tooManyLogins  = say(http.StatusTooManyRequests, "Too many logins", "You have logged out too often in the last hour. Try again later. Your instance keeps running.")
	choosePlatform = say(http.StatusOK, "Where do you log in?", "Choose the Cloud Foundry that has the instance. `cf api` prints its address.")
	loginLost      = say(http.StatusBadRequest, "The login did not finish", "It took too long, was finished already, or this browser refuses the dashboard's cookies. Open the dashboard's address again.")
	brokenService  = say(http.StatusServiceUnavailable, "The dashboard is unavailable", "The service's operator must fix the broker's catalog first. Your instance keeps running.")
)

func (n notice) Error() string { return n.Title }

func (n notice) linking(text, href string) notice {
	n.Links = append(slices.Clip(n.Links), link{text, href})
	return n
}

// recalling adds the window that a form had, for a notice in place of that form's page.
func (n notice) recalling(form url.Values) notice {
	if window, err := weeklyIn(form).window(); err == nil {
		n.Text += " You had chosen: " + describeWindow(window) + "."
	}
	return n
}

// withWayBack returns the notice of an error, with a link to the instance's page.
func (s *Site) withWayBack(x visit, err error) error {
	if errors.Is(err, errLoggedOut) {
		return err
	}
	return s.noticeOf(x.request, err).linking("Back to the instance", pathOf(x.id))
}

// A frame is what every page has.
type frame struct {
	// User is empty before a login.
	User string
	// Home is the instance's page, and Service its service's name. Both are empty on a notice.
	Home, Service string
	// Refresh is how many seconds a script waits before it fetches the page again, or 0.
	Refresh int
	// Reload is the address that a browser with no script goes to while something is under way, or empty.
	Reload string
}

func frameFor(visitor *sso.Visitor) frame {
	if visitor == nil {
		return frame{}
	}
	return frame{User: visitor.UserName}
}

// follow has a page fetched again soon. A reload would take away a problem and what was typed, and a reader may have stopped it.
func (h *heading) follow(r *http.Request) {
	h.Refresh = busyRefresh
	if h.Problem == nil && !r.URL.Query().Has("still") {
		h.Reload = r.URL.EscapedPath()
	}
}

func (n notice) write(w http.ResponseWriter, f frame) {
	web.Write(w, n.status, noticePage, struct {
		frame
		notice
	}{f, n})
}

// A platformError is from Cloud Controller or UAA.
type platformError struct{ error }

func (e platformError) Unwrap() error { return e.error }

var refusalStatus = map[lifecycle.Kind]int{
	lifecycle.InvalidRequest: http.StatusBadRequest, lifecycle.NotFound: http.StatusNotFound, lifecycle.Unavailable: http.StatusServiceUnavailable,
}

// noticeOf returns what a tenant is told of an error. Only a refusal's own text is shown: others name hosts and files, and go to the log.
func (s *Site) noticeOf(r *http.Request, err error) notice {
	if n, ok := errors.AsType[notice](err); ok {
		return n
	}
	if refusal, ok := errors.AsType[*lifecycle.Refusal](err); ok {
		status, known := refusalStatus[refusal.Kind]
		if !known {
			status = http.StatusConflict
		}
		return say(status, "Nothing was done", refusal.Description)
	}
	n := say(http.StatusInternalServerError, "Something went wrong", "The broker met an error that its operator must look into.")
	switch {
	case errors.Is(err, sso.ErrTooLarge):
	case errors.Is(err, sso.ErrDeclined), errors.Is(err, cloudcontroller.ErrScope):
		n = say(http.StatusForbidden, "The login was declined", "The dashboard needs your consent to learn who you are, and what you may do with the instance.")
	case errors.As(err, &cloudcontroller.UAAError{}):
		n = say(http.StatusServiceUnavailable, "Cloud Foundry's login is not working", "UAA did not answer as it should, so you cannot log in just now. Your instance keeps running.")
	case errors.As(err, &platformError{}):
		n = say(http.StatusServiceUnavailable, "Cloud Foundry is not answering", "Cloud Controller could not say what you may see, so nothing is shown and nothing was done. Your instance keeps running.")
	case errors.Is(err, gitstore.ErrUnavailable), errors.Is(err, secret.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		n = say(http.StatusServiceUnavailable, "The broker cannot reach its storage", "Try again later. Your instance keeps running.")
		if r.Method == http.MethodPost {
			n.Text = "Your request was not confirmed. It is safe to send it again later."
		}
	case errors.As(err, &lifecycle.UpstreamError{}):
		n = say(http.StatusBadGateway, "The service did not answer", "Try again later.")
	case errors.As(err, &lifecycle.SetupError{}):
		n = say(http.StatusInternalServerError, "Nothing was done", "The service is not set up correctly for this request, and its operator must fix it.")
	}
	if r.Context().Err() == nil {
		id := rand.Text()
		s.Fleet.Log.Error("a dashboard's request failed", "path", r.URL.EscapedPath(), "request_id", id, "error", err)
		n.Text += " The operator's log has the details under `" + id + "`."
	}
	return n
}
