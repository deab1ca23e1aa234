package nested

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// A Binding is a binding at a nested broker, as one of the platform's requests names it.
type Binding struct {
	Instance Instance
	ID       string
	Identity string // the request's originating identity
	Async    bool   // the platform accepts an incomplete answer
}

func (b Binding) call(method string) call {
	c := call{method: method, path: "/service_bindings/" + b.ID, query: url.Values{}, identity: b.Identity}
	if b.Async {
		c.query.Set("accepts_incomplete", "true")
	}
	return c
}

// Create passes on the body of the platform's request, as far as it is about the binding.
func (b Binding) Create(ctx context.Context, body []byte) (Reply, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return Reply{}, err
	}
	c := b.call(http.MethodPut)
	c.body = map[string]any{}
	for _, key := range []string{"app_guid", "bind_resource", "context", "parameters"} {
		if value, ok := fields[key]; ok {
			c.body[key] = value
		}
	}
	return b.Instance.send(ctx, c)
}

// Delete removes the binding.
func (b Binding) Delete(ctx context.Context) (Reply, error) {
	return b.Instance.send(ctx, b.call(http.MethodDelete))
}

// Fetch returns the binding.
func (b Binding) Fetch(ctx context.Context) (Reply, error) {
	return b.Instance.send(ctx, b.call(http.MethodGet))
}

// Poll asks after an operation on the binding.
func (b Binding) Poll(ctx context.Context, operation string) (Reply, error) {
	return b.Instance.send(ctx, pollCall("/service_bindings/"+b.ID, operation))
}
