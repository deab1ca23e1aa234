package nested

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/pivotal-cf/brokerapi/v11/domain"
)

// A Request is what the nested broker is told of an instance.
type Request struct {
	Platform, User      string
	Organization, Space string
	Context, Parameters map[string]any
}

func (r Request) call(method string) call {
	c := call{method: method, query: url.Values{"accepts_incomplete": {"true"}}}
	if method != http.MethodDelete {
		c.body = map[string]any{"parameters": r.Parameters}
		if r.Context != nil {
			c.body["context"] = r.Context
		}
	}
	c.identity = Identity(r.Platform, r.User)
	return c
}

// Identity returns the originating identity of a user on a kind of platform, or "".
func Identity(platform, user string) string {
	// The platform's name is from a request's body, and may not fit a header.
	if user == "" || platform != url.QueryEscape(platform) || strings.Contains(platform, "+") {
		return ""
	}
	key := "user_id"
	if platform == "kubernetes" {
		key = "uid"
	}
	identity, _ := json.Marshal(map[string]string{key: user}) // strings always encode
	return platform + " " + base64.StdEncoding.EncodeToString(identity)
}

// pending is what Provision, Update, Deprovision and Poll return: the operation
// to poll while the nested broker is at work, and nil once it is done.
func pending(reply Reply, err error) (*string, error) {
	if err == nil && reply.Pending {
		return &reply.Operation, nil
	}
	return nil, err
}

// Provision creates the instance. It may be repeated.
func (i Instance) Provision(ctx context.Context, r Request) (operation *string, err error) {
	c := r.call(http.MethodPut)
	c.body["organization_guid"], c.body["space_guid"] = r.Organization, r.Space
	reply, err := i.send(ctx, c)
	if IsConflict(err) && !i.First {
		// Many brokers answer any repeat so, and an earlier request may have got through.
		return i.afterConflict(ctx, r, err)
	}
	return pending(reply, err)
}

func (i Instance) afterConflict(ctx context.Context, r Request, conflict error) (operation *string, err error) {
	operation, err = i.Poll(ctx, "", false)
	refused := errors.As(err, new(*RefusedError)) // a broker that works synchronously need not answer polls
	switch {
	case refused && i.Shared: // the conflict may be with somebody else's instance
		return nil, conflict
	case err != nil && !refused:
		return nil, err
	case i.Outdated:
		return i.Update(ctx, r)
	case refused:
		return nil, nil
	}
	return operation, nil
}

// A failedError is a poll's "failed". Like a refusal's, its description stays out of logs.
type failedError struct{ description string }

func (failedError) Error() string { return "the nested broker says that its operation has failed" }

// Final reports whether an error is the broker's considered no, and gives its reason.
func Final(err error) (reason string, final bool) {
	if failed, ok := errors.AsType[failedError](err); ok {
		return cmp.Or(failed.description, "it gave no reason."), true
	}
	refused, ok := errors.AsType[*RefusedError](err)
	if !ok || refused.Key == "ConcurrencyError" {
		return "", false
	}
	return refused.Description, slices.Contains([]int{http.StatusBadRequest, http.StatusConflict, http.StatusUnprocessableEntity}, refused.Status)
}

// Update gives the instance new parameters and context.
func (i Instance) Update(ctx context.Context, r Request) (operation *string, err error) {
	return pending(i.send(ctx, r.call(http.MethodPatch)))
}

// Deprovision deletes the instance. It may be repeated.
func (i Instance) Deprovision(ctx context.Context, r Request) (operation *string, err error) {
	reply, err := i.send(ctx, r.call(http.MethodDelete))
	if refusedWith(err, http.StatusGone) {
		return nil, nil
	}
	return pending(reply, err)
}

// Poll asks after an operation. An error with no operation means that the
// request must be sent again.
func (i Instance) Poll(ctx context.Context, operation string, deleting bool) (*string, error) {
	reply, err := i.send(ctx, pollCall("", operation))
	var refused *RefusedError
	switch {
	case deleting && refusedWith(err, http.StatusGone):
		return nil, nil
	case errors.As(err, &refused) && refused.Status < http.StatusInternalServerError:
		return nil, err
	case err != nil, reply.State == domain.InProgress:
		return &operation, err
	case reply.State == domain.Failed:
		return nil, failedError{reply.Description}
	case reply.State != domain.Succeeded:
		return nil, fmt.Errorf("%s answered a poll with the unknown state %.20q", i.URL, reply.State)
	}
	return nil, nil
}

func pollCall(path, operation string) call {
	c := call{method: http.MethodGet, path: path + "/last_operation", query: url.Values{}}
	if operation != "" {
		c.query.Set("operation", operation)
	}
	return c
}
