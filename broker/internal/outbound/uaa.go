package outbound

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// A Session calls an API as a UAA client. It is safe for concurrent use.
type Session struct {
	API
	ClientID, Secret string
	// FindUAA asks the API for its UAA's address, with no slash at its end.
	FindUAA func(context.Context) (string, error)

	token atomic.Pointer[oauth2.Token]
}

// Call is Send with the client's token, and with a new one if that is refused.
func (s *Session) Call(ctx context.Context, method, path string, body, reply any) (http.Header, error) {
	if token := s.token.Load(); token.Valid() {
		if header, err := s.Send(ctx, token, method, path, body, reply); !HasStatus(err, http.StatusUnauthorized) {
			return header, err
		}
	}
	token, err := s.login(ctx)
	s.token.Store(token)
	if err != nil {
		// As text: a 404 here must not pass for an absent resource.
		return nil, errors.New("logging in: " + err.Error())
	}
	return s.Send(ctx, token, method, path, body, reply)
}

func (s *Session) login(ctx context.Context) (*oauth2.Token, error) {
	uaa, err := s.FindUAA(ctx)
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{ClientID: s.ClientID, ClientSecret: s.Secret, TokenURL: uaa + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader}
	token, err := config.Token(s.TokenContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("its UAA: %w", TokenError(err, config.TokenURL, "check client and client_secret"))
	}
	return token, nil
}

// TokenError replaces the oauth2 package's text for a refusal, which has the answer's body: a
// proxy may repeat the request there. The advice is for a refusal of the client's own login.
func TokenError(err error, tokenURL, advice string) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	if refused.Response.StatusCode == http.StatusUnauthorized {
		return fmt.Errorf("%s answered 401; %s", tokenURL, advice)
	}
	return fmt.Errorf("%s answered %d", tokenURL, refused.Response.StatusCode)
}

// TokenContext gives the oauth2 package its HTTP client.
func (a API) TokenContext(ctx context.Context) context.Context {
	client := *a.HTTP
	client.Transport = encodedCredentials{client.Transport}
	return context.WithValue(ctx, oauth2.HTTPClient, &client)
}

// encodedCredentials tells UAA that the oauth2 package escapes a client's Basic
// credentials. In its compatibility mode UAA would not decode them otherwise.
type encodedCredentials struct{ http.RoundTripper }

func (t encodedCredentials) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-CF-ENCODED-CREDENTIALS", "true")
	return t.RoundTripper.RoundTrip(r)
}
