package cloudcontroller

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// A Broker is a service broker's registration. In a change, what is empty stays as it is.
type Broker struct {
	GUID string `json:"guid,omitempty"`
	Name string `json:"name,omitempty"`
	URL  string `json:"url,omitempty"`
	// Authentication is only ever sent.
	Authentication *Authentication `json:"authentication,omitempty"`
	Metadata       Metadata        `json:"metadata,omitzero"`
}

// Metadata is what Cloud Controller keeps on a resource for its clients.
type Metadata struct {
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Authentication is how Cloud Controller logs in to a broker.
type Authentication struct {
	Type        string            `json:"type"`
	Credentials map[string]string `json:"credentials"`
}

// Basic returns the one kind of Authentication that there is.
func Basic(username, password string) *Authentication {
	return &Authentication{Type: "basic", Credentials: map[string]string{"username": username, "password": password}}
}

// Broker returns the broker with a name, or nil if the client can see none.
func (c *Client) Broker(ctx context.Context, name string) (*Broker, error) {
	// The filter is a list, in which a name's own commas are escaped once more.
	brokers, err := list[Broker](ctx, c, "/v3/service_brokers", url.Values{"names": {strings.ReplaceAll(name, ",", "%2C")}}, 50)
	for _, broker := range brokers {
		if broker.Name == name {
			return &broker, nil
		}
	}
	return nil, err
}

// GlobalBrokers returns the brokers that the client can see, without those that tenants have registered for one space.
func (c *Client) GlobalBrokers(ctx context.Context) (global []Broker, _ error) {
	type scoped struct {
		Broker
		Relationships struct {
			Space relation `json:"space"`
		} `json:"relationships"`
	}
	brokers, err := list[scoped](ctx, c, "/v3/service_brokers", url.Values{}, 100)
	for _, broker := range brokers {
		if broker.Relationships.Space.Data.GUID == "" {
			global = append(global, broker.Broker)
		}
	}
	return global, err
}

// CreateBroker registers a broker, and waits until its catalog has been read.
// The registration stays even if that fails.
func (c *Client) CreateBroker(ctx context.Context, broker Broker) (warnings string, err error) {
	return c.change(ctx, http.MethodPost, "/v3/service_brokers", broker)
}

// UpdateBroker changes a registration. A change with a URL or a login, even the same as before, has the
// catalog read again, and is kept only if that succeeds. It is refused while another is under way.
func (c *Client) UpdateBroker(ctx context.Context, guid string, change Broker) (warnings string, err error) {
	return c.change(ctx, http.MethodPatch, "/v3/service_brokers/"+url.PathEscape(guid), change)
}
