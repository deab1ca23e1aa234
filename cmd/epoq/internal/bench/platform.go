package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// succeeded is in the answer to every poll of a ready instance.
const succeeded = `"state":"succeeded"`

// request returns an OSB request about an instance, with Cloud Controller's headers.
func (b *broker) request(ctx context.Context, method string, i instance, route, body string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+b.address+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth("cf", b.password)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("X-Broker-API-Version", "2.15")
	request.Header.Set("X-Broker-API-Request-Identity", i.guid(method))
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Broker-API-Originating-Identity", i.identity())
	}
	return request, nil
}

// call sends an OSB request, and returns the answer.
func (b *broker) call(ctx context.Context, method string, i instance, route, body string) (status int, reply []byte, err error) {
	request, err := b.request(ctx, method, i, route, body)
	if err != nil {
		return 0, nil, err
	}
	return b.send(request)
}

func (b *broker) send(request *http.Request) (status int, body []byte, err error) {
	response, err := b.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, bytes.TrimSpace(body), err
}

// begin sends a request that must get 202, and returns the operation's token.
func (b *broker) begin(ctx context.Context, method string, i instance, body string) (string, error) {
	status, reply, err := b.call(ctx, method, i, i.route()+"?accepts_incomplete=true", body)
	if err != nil {
		return "", err
	}
	var accepted struct{ Operation string }
	if status != http.StatusAccepted || json.Unmarshal(reply, &accepted) != nil || accepted.Operation == "" {
		return "", fmt.Errorf("%s %s was not accepted: %d %s", method, i.route(), status, reply)
	}
	return accepted.Operation, nil
}

func (b *broker) create(ctx context.Context, i instance) (string, error) {
	return b.begin(ctx, http.MethodPut, i, i.createBody())
}

func (b *broker) repeatCreate(ctx context.Context, i instance) (status int, reply []byte, err error) {
	return b.call(ctx, http.MethodPut, i, i.route()+"?accepts_incomplete=true", i.createBody())
}

// pollEach polls instance n for operations[n], and fails unless all have succeeded.
func (b *broker) pollEach(ctx context.Context, operations []string) error {
	for n, operation := range operations {
		i := instance(n)
		status, reply, err := b.call(ctx, http.MethodGet, i, i.pollRoute(operation), "")
		if err != nil {
			return err
		}
		if status != http.StatusOK || !bytes.Contains(reply, []byte(succeeded)) {
			return fmt.Errorf("the poll of %s does not say succeeded: %d %s", i.id(), status, reply)
		}
	}
	return nil
}

var epoqInToken = regexp.MustCompile(`\d+\.\d+$`)

// epoqOf takes the epoq from an operation's token, so that the benchmark need not read it from git.
func epoqOf(operation string) string { return epoqInToken.FindString(operation) }
