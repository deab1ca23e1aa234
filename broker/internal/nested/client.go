// Package nested is the OSB client for the broker inside a deployment.
package nested

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

const (
	// apiVersion is the oldest that has asynchronous bindings, and the one COAB sends.
	apiVersion = "2.14"
	maxReply   = 1 << 20
)

// A Client opens the nested brokers of one service.
type Client struct {
	http               *http.Client
	username, password string
	calls              outbound.Calls
}

// New returns a client. An error is an *outbound.OptionError.
func New(username, password string, route outbound.Route) (*Client, error) {
	client, err := outbound.Client(route)
	return &Client{http: client, username: username, password: password}, err
}

// An Instance is a service instance at its nested broker.
type Instance struct {
	Client *Client
	URL    string
	ID     string
	// ServiceID and PlanID are the nested broker's. Empty means its first.
	ServiceID, PlanID string
	// Shared says that the broker serves other instances too, and First that it
	// has never been asked for this one.
	Shared, First bool
	// Outdated says that it may have the instance with earlier parameters, and takes updates.
	Outdated bool
}

// A Reply has the fields of any successful answer about an instance or a binding.
type Reply struct {
	// Pending says that the broker is still at work on the request, and
	// Existed that a request to create something found it there.
	Pending bool `json:"-"`
	Existed bool `json:"-"`

	Operation   string                    `json:"operation"`
	State       domain.LastOperationState `json:"state"`
	Description string                    `json:"description"`

	Credentials     any                    `json:"credentials"`
	Parameters      any                    `json:"parameters"`
	SyslogDrainURL  string                 `json:"syslog_drain_url"`
	RouteServiceURL string                 `json:"route_service_url"`
	VolumeMounts    []domain.VolumeMount   `json:"volume_mounts"`
	Endpoints       []domain.Endpoint      `json:"endpoints"`
	Metadata        domain.BindingMetadata `json:"metadata"`
}

// A RefusedError is a 4xx or 5xx answer. The description may quote a tenant's
// parameters, so Error leaves it out.
type RefusedError struct {
	Status      int    `json:"-"`
	Key         string `json:"error"`
	Description string `json:"description"`
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status))
}

// AboutLogin reports whether the broker refused our login, not the request.
func (e *RefusedError) AboutLogin() bool { return e.Status == http.StatusUnauthorized }

// ErrNotSent is wrapped by an error that came before the request itself was made.
var ErrNotSent = errors.New("the nested broker was not asked")

// IsGone reports whether the broker has said that what a request names does not exist.
func IsGone(err error) bool { return refusedWith(err, http.StatusGone) }

// IsConflict reports whether the broker has said that it has something else under an id.
func IsConflict(err error) bool { return refusedWith(err, http.StatusConflict) }

// DidNothing reports whether a request is known to have had no effect.
func DidNothing(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Status < http.StatusInternalServerError || refused.Status == http.StatusServiceUnavailable
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return true
	}
	return errors.Is(err, ErrNotSent) || errors.As(err, new(*tls.CertificateVerificationError))
}

// MayLandLate reports whether the broker may still act on a request that has
// ended in an error: there was no answer, or only that of a proxy in front of it.
func MayLandLate(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Status == http.StatusBadGateway || refused.Status == http.StatusGatewayTimeout
	}
	return err != nil && !DidNothing(err) && !errors.As(err, new(failedError))
}

func refusedWith(err error, status int) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.Status == status
}

// A call is an OSB request, below an instance's path.
type call struct {
	method, path string
	query        url.Values
	identity     string
	body         map[string]any
}

// send makes a call with the nested broker's own service and plan: in the body
// if there is one, and else in the query.
func (i Instance) send(ctx context.Context, c call) (reply Reply, _ error) {
	serviceID, planID, err := i.ids(ctx)
	if err != nil {
		return Reply{}, err
	}
	request := Forwarded{Method: c.method, Identity: c.identity}
	if c.body == nil {
		c.query.Set("service_id", serviceID)
		c.query.Set("plan_id", planID)
	} else {
		c.body["service_id"], c.body["plan_id"] = serviceID, planID
		request.ContentType = "application/json"
		if request.Body, err = json.Marshal(c.body); err != nil {
			return Reply{}, err
		}
	}
	request.Target = (&url.URL{Path: "/v2/service_instances/" + i.ID + c.path, RawQuery: c.query.Encode()}).String()
	answer, err := i.ask(ctx, request, func(answer Answer) error { return decode(answer, &reply) })
	if err != nil {
		return Reply{}, err
	}
	reply.Pending, reply.Existed = answer.Status == http.StatusAccepted, answer.Status == http.StatusOK
	return reply, nil
}

// decode reads the answer to an OSB request.
func decode[T any](answer Answer, into *T) error {
	switch status := answer.Status; {
	case status >= 400 && status < 600:
		refused := &RefusedError{Status: status}
		if json.Unmarshal(answer.Body, refused) != nil || refused.Description == "" {
			refused.Description = fmt.Sprintf("The broker %s, and gave no reason.", refused.Error())
		}
		return refused
	case status < http.StatusOK || status > http.StatusAccepted:
		return fmt.Errorf("answered %d, which OSB does not allow", status)
	case len(answer.Body) > 0 && params.Decode(answer.Body, into) != nil:
		return fmt.Errorf("answered %d with a body that is not OSB's JSON, or is larger than 1 MiB", status)
	}
	return nil
}

type catalog struct {
	Services []struct {
		ID    string `json:"id"`
		Plans []struct {
			ID string `json:"id"`
		} `json:"plans"`
	} `json:"services"`
	date string
}

func (i Instance) catalog(ctx context.Context) (c catalog, _ error) {
	answer, err := i.ask(ctx, Forwarded{Method: http.MethodGet, Target: "/v2/catalog"}, func(answer Answer) error { return decode(answer, &c) })
	if err != nil {
		// As text: a 404 or 410 for the catalog says nothing about an instance.
		return c, fmt.Errorf("%w, since its catalog cannot be read: %s", ErrNotSent, err.Error())
	}
	c.date = answer.date
	return c, nil
}

// Clock returns the time by the broker's own clock.
func (i Instance) Clock(ctx context.Context) (time.Time, error) {
	c, err := i.catalog(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return http.ParseTime(c.date)
}

// WithIDs returns the instance with its service and plan, which it may take the catalog to know.
func (i Instance) WithIDs(ctx context.Context) (_ Instance, err error) {
	i.ServiceID, i.PlanID, err = i.ids(ctx)
	return i, err
}

func (i Instance) ids(ctx context.Context) (serviceID, planID string, err error) {
	if i.ServiceID != "" && i.PlanID != "" {
		return i.ServiceID, i.PlanID, nil
	}
	c, err := i.catalog(ctx)
	if err != nil {
		return "", "", err
	}
	for _, svc := range c.Services {
		if i.ServiceID != "" && i.ServiceID != svc.ID {
			continue
		}
		for _, plan := range svc.Plans {
			if i.PlanID == "" || i.PlanID == plan.ID {
				return svc.ID, plan.ID, nil
			}
		}
	}
	return "", "", fmt.Errorf("%w: the catalog of %s has no plan that fits; check service_id and plan_id under nested_broker", ErrNotSent, i.URL)
}
