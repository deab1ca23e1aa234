package gitstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// tokenUsername goes with a password that has no username. Most servers accept
// any name with a token, and GitHub's app tokens need this one.
const tokenUsername = "x-access-token"

// tokenLogin returns the login for a token that has no username, as its host asks for it.
// Bitbucket has a way for each kind of token, which it marks with a prefix.
func tokenLogin(host, token string) login {
	switch {
	case strings.HasPrefix(token, "BBDC-"): // Data Center
		return login{password: token}
	case strings.HasPrefix(token, "ATAT"): // a user's API token
		return login{"x-bitbucket-api-token-auth", token}
	case strings.HasPrefix(token, "ATCT"), strings.EqualFold(host, "bitbucket.org"):
		return login{"x-token-auth", token}
	}
	return login{tokenUsername, token}
}

// A login with no username is a bearer token. The zero value is none.
type login struct{ username, password string }

func (l login) method() transport.AuthMethod {
	switch {
	case l.username != "":
		return &githttp.BasicAuth{Username: l.username, Password: l.password}
	case l.password != "":
		return &githttp.TokenAuth{Token: l.password}
	}
	return nil
}

// minSecret is the length below which a password is not looked for in errors,
// where it would match parts of ordinary words.
const minSecret = 4

// keptSecrets is how many passwords are looked for in errors. A reply may quote
// one that has been replaced since the request.
const keptSecrets = 4

// credentials are the login of an HTTP remote, whose password may change. The
// zero value is no login.
type credentials struct {
	host     string
	username string
	file     string     // holds the password, if not empty
	app      *appTokens // issues the password, if not nil
	log      *slog.Logger

	mu         sync.Mutex
	password   string
	version    int  // rises when the file changes
	unreadable bool // the file was, at the last look
	secrets    []string
}

func newCredentials(o Options, ep transport.Endpoint, base http.RoundTripper) (c *credentials, err error) {
	c = &credentials{host: ep.Host, username: cmp.Or(o.Username, ep.User), file: o.PasswordFile, log: o.Logger}
	password := cmp.Or(o.Password, ep.Password)
	switch {
	case o.GitHubApp != nil && c.username+password+c.file != "":
		return nil, errors.New("a GitHub App is the whole login for git; remove the username, the password and the password file, also from the url")
	case o.GitHubApp != nil:
		c.username = tokenUsername
		c.app, err = newAppTokens(*o.GitHubApp, githubAPI(ep), base)
		return c, err
	case c.file != "" && password != "":
		return nil, errors.New("git has both a password and a password file; remove one")
	case c.file != "":
		if password, err = readPassword(c.file); err != nil {
			return nil, err
		}
	}
	if password == "" {
		c.keepSecret(ep.User) // a username on its own is a token
		return c, nil
	}
	c.password = password
	c.keepSecret(password)
	return c, nil
}

// readPassword's errors leave out the file's name, which may be a password under the wrong key.
func readPassword(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("the password file for git cannot be read: %w", errors.Unwrap(err))
	}
	password := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if password == "" || strings.ContainsAny(password, "\r\n\x00") {
		return "", errors.New("the password file for git must hold the password or token alone, on one line")
	}
	return password, nil
}

// reload reads the password file, if there is one, and returns the password's
// version. The last password stays in use while the file is being replaced.
func (c *credentials) reload() (version int) {
	if c.file == "" {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	password, err := readPassword(c.file)
	if err != nil && !c.unreadable {
		c.log.Warn("keeping the last git password", "file", c.file, "error", err)
	}
	c.unreadable = err != nil
	if err == nil && password != c.password {
		c.password = password
		c.version++
		c.keepSecret(password)
		c.log.Info("the git password has changed", "file", c.file)
	}
	return c.version
}

// login returns what to log in with now, which is zero for nothing.
func (c *credentials) login(ctx context.Context) (login, error) {
	var token string
	if c.app != nil {
		var err error
		if token, err = c.app.token(ctx); err != nil {
			return login{}, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepSecret(token)
	if c.username == "" && c.password != "" {
		return tokenLogin(c.host, c.password), nil
	}
	return login{c.username, cmp.Or(token, c.password)}, nil
}

// refused says that the host did not accept the login.
func (c *credentials) refused() {
	if c.app != nil {
		c.app.forget()
	}
}

// keepSecret adds to what redact removes. The caller holds c.mu, or has not shared c.
func (c *credentials) keepSecret(secret string) {
	if len(secret) >= minSecret && !slices.Contains(c.secrets, secret) {
		c.secrets = append(c.secrets[max(0, len(c.secrets)+1-keptSecrets):], secret)
	}
}

// redact removes credentials from text, which may quote the server.
func (c *credentials) redact(text string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The longest first, as one may be a part of another.
	for _, secret := range slices.SortedFunc(slices.Values(c.secrets), func(a, b string) int { return len(b) - len(a) }) {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
