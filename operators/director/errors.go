package director

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

var (
	// ErrNotFound means that the director itself said it has no such deployment
	// or task. A 404 from anything in front of it is [ErrUnavailable].
	ErrNotFound = errors.New("not found")

	// ErrUnauthorized means that the director or its UAA rejected the
	// credentials, or that they lack a scope, which is a [*ScopeError]. The
	// request had no effect.
	ErrUnauthorized = errors.New("not authorized")

	// ErrUnavailable means that no usable answer came, so the request may or may
	// not have taken effect. The error also wraps the cause, such as a
	// certificate error or the context's.
	ErrUnavailable = errors.New("director unavailable")
)

// RefusedError is a definite refusal: no task was started, and the same request
// would be refused again.
type RefusedError struct {
	// Code is the director's, such as 440001 for a manifest it cannot parse. It
	// is 0 when the client would not send the request.
	Code        int
	Description string
}

func (e *RefusedError) Error() string {
	if e.Code == 0 {
		return e.Description
	}
	return fmt.Sprintf("the director refused: %s (code %d)", e.Description, e.Code)
}

// optionError is what [New] finds wrong with one option.
type optionError struct{ key, problem string }

func (e *optionError) Error() string { return e.key + " " + e.problem }

// Option returns the option's key in the configuration file, such as "ca_cert",
// and the rest of the message, such as "holds no certificate: ...".
func (e *optionError) Option() (key, problem string) { return e.key, e.problem }

// The director's error codes that the client acts on.
const (
	codeGeneric            = 100
	codeTaskNotFound       = 10000
	codeDeploymentNotFound = 70000
)

// failure classifies a response that is not the expected one.
func (r response) failure() error {
	var body struct {
		Code        int    `json:"code"`
		Description string `json:"description"`
	}
	described := json.Unmarshal(r.body, &body) == nil && body.Code != 0 && body.Description != ""
	// Some gateways answer in the same shape, with the status as the code.
	fromDirector := described && body.Code != r.StatusCode
	switch {
	case r.StatusCode == http.StatusUnauthorized && fromDirector:
		return unauthorized(body.Description)
	case r.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%w: the director rejected the login; check client and client_secret", ErrUnauthorized)
	case !fromDirector || r.StatusCode/100 != 4:
		return unavailable("unexpected status %d", r.StatusCode)
	case r.StatusCode == http.StatusNotFound && (body.Code == codeTaskNotFound || body.Code == codeDeploymentNotFound):
		return fmt.Errorf("%w: %s", ErrNotFound, body.Description)
	}
	return &RefusedError{Code: body.Code, Description: body.Description}
}

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnavailable, fmt.Errorf(format, args...))
}

// while prefixes an error, if there is one, with what was being done.
func while(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
