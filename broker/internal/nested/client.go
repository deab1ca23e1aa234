// Package nested is the OSB client for the broker inside a deployment.
package nested

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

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
	calls              calls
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
}

// A Reply has the fields of any successful answer.
type Reply struct {
	Status      int                       `json:"-"`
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

	Services []offering `json:"services"`

	date string
}

// Pending reports whether the broker is still at work on the request.
func (r Reply) Pending() bool { return r.Status == http.StatusAccepted }

// Existed reports whether a request to create something found it there.
func (r Reply) Existed() bool { return r.Status == http.StatusOK }

type offering struct {
	ID    string `json:"id"`
	Plans []struct {
		ID string `json:"id"`
	} `json:"plans"`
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

func refusedWith(err error, status int) bool {
	var refused *RefusedError
	return errors.As(err, &refused) && refused.Status == status
}

type call struct {
	method, path string
	query        url.Values
	identity     string
	body         map[string]any
}

// send makes a call with the nested broker's own service and plan: in the body
// if there is one, and else in the query.
func (i Instance) send(ctx context.Context, c call) (Reply, error) {
	serviceID, planID, err := i.ids(ctx)
	if err != nil {
		return Reply{}, err
	}
	if c.body != nil {
		c.body["service_id"], c.body["plan_id"] = serviceID, planID
	} else {
		c.query.Set("service_id", serviceID)
		c.query.Set("plan_id", planID)
	}
	c.path = "/v2/service_instances/" + i.ID + c.path
	return i.do(ctx, c)
}

// Clock returns the time by the broker's own clock.
func (i Instance) Clock(ctx context.Context) (time.Time, error) {
	reply, err := i.do(ctx, call{method: http.MethodGet, path: "/v2/catalog"})
	if err != nil {
		return time.Time{}, fmt.Errorf("%w, since its catalog cannot be read: %s", ErrNotSent, err.Error())
	}
	return http.ParseTime(reply.date)
}

func (i Instance) ids(ctx context.Context) (serviceID, planID string, err error) {
	if i.ServiceID != "" && i.PlanID != "" {
		return i.ServiceID, i.PlanID, nil
	}
	reply, err := i.do(ctx, call{method: http.MethodGet, path: "/v2/catalog"})
	if err != nil {
		// As text: a 404 or 410 for the catalog says nothing about an instance.
		return "", "", fmt.Errorf("%w, since its catalog cannot be read: %s", ErrNotSent, err.Error())
	}
	for _, svc := range reply.Services {
		for _, plan := range svc.Plans {
			if (i.ServiceID == "" || i.ServiceID == svc.ID) && (i.PlanID == "" || i.PlanID == plan.ID) {
				return svc.ID, plan.ID, nil
			}
		}
	}
	return "", "", fmt.Errorf("%w: the catalog of %s has no plan that fits; check service_id and plan_id under nested_broker", ErrNotSent, i.URL)
}

func (i Instance) do(ctx context.Context, c call) (Reply, error) {
	var body []byte
	var err error
	if c.body != nil {
		if body, err = json.Marshal(c.body); err != nil {
			return Reply{}, err
		}
	}
	address := strings.TrimSuffix(i.URL, "/") + c.path
	request, err := http.NewRequestWithContext(ctx, c.method, address, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	request.URL.RawQuery = c.query.Encode()
	request.SetBasicAuth(i.Client.username, i.Client.password)
	request.Header.Set("X-Broker-API-Version", apiVersion)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.identity != "" {
		request.Header.Set("X-Broker-API-Originating-Identity", c.identity)
	}
	end, err := i.Client.calls.begin(i)
	if err != nil {
		return Reply{}, err
	}
	defer end()
	response, err := i.Client.http.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := readReply(response)
	if err != nil {
		return Reply{}, fmt.Errorf("%s %s: %w", c.method, address, err)
	}
	return reply, nil
}

func readReply(response *http.Response) (Reply, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return Reply{}, err
	}
	switch status := response.StatusCode; {
	case status >= 400 && status < 600:
		refused := &RefusedError{Status: status}
		if json.Unmarshal(body, refused) != nil || refused.Description == "" {
			refused.Description = fmt.Sprintf("The broker %s, and gave no reason.", refused.Error())
		}
		return Reply{}, refused
	case status < http.StatusOK || status > http.StatusAccepted:
		return Reply{}, fmt.Errorf("answered %d, which OSB does not allow", status)
	}
	reply := Reply{Status: response.StatusCode, date: response.Header.Get("Date")}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if len(body) > 0 && decoder.Decode(&reply) != nil {
		return Reply{}, fmt.Errorf("answered %d with a body that is not OSB's JSON, or is larger than 1 MiB", reply.Status)
	}
	return reply, nil
}
