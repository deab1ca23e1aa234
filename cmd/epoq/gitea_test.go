//go:build unix

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/epoq-broker/epoq/gitstore"
)

func TestGitea(t *testing.T) {
	g := startGitea(t)
	t.Run("tokens", func(t *testing.T) { g.with(newDirectory(t)).testTokens() })
	t.Run("a protected branch", func(t *testing.T) { g.with(newDirectory(t)).testProtection() })
	t.Run("required signatures", func(t *testing.T) { g.with(newDirectory(t)).testSignatures() })
	t.Run("webhooks", func(t *testing.T) { g.with(newLocalInstallation(t)).testWebhooks() })
}

func (g *gitea) store(o gitstore.Options) *gitstore.Store {
	o.AuthorEmail = "epoq@example.com"
	store, err := gitstore.New(o)
	g.must(err)
	return store
}

func (g *gitea) push(store *gitstore.Store) error {
	change := gitstore.Change{Message: "Write a note"}
	change.Write("note", []byte(rand.Text()), 0o644)
	_, err := store.Update(g.t.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	return err
}

func (g *gitea) refuses(err error, parts ...string) {
	g.t.Helper()
	if !errors.Is(err, gitstore.ErrUnavailable) {
		g.t.Fatalf("got the error %v, want ErrUnavailable", err)
	}
	g.contains(err.Error(), parts...)
}

func (g *gitea) testTokens() {
	url := g.repository("tokens")
	g.write("token", g.token("first", "write")+"\n")
	store := g.store(gitstore.Options{URL: url, PasswordFile: filepath.Join(g.dir, "token")})
	g.must(store.CheckPush(g.t.Context()))
	g.must(g.push(store))

	reader := g.store(gitstore.Options{URL: url, Password: g.token("reader", "read")})
	g.refuses(reader.CheckPush(g.t.Context()), "HTTP 403")

	g.api(http.MethodDelete, "/users/epoq/tokens/first", "")
	g.refuses(g.push(store), "HTTP 401")
	g.write("token", g.token("second", "write"))
	g.must(g.push(store))
	g.must(store.CheckPush(g.t.Context()))

	tip, err := reader.Refresh(g.t.Context())
	g.must(err)
	mustEqual(g.t, "the tip that the reader sees", store.Snapshot().Commit(), tip.Commit())
}

func (g *gitea) testProtection() {
	store := g.store(gitstore.Options{URL: g.repository("protected"), Password: g.token("protected", "write")})
	g.must(g.push(store))
	g.api(http.MethodPost, "/repos/epoq/protected/branch_protections", `{"rule_name":"main"}`)
	g.refuses(store.CheckPush(g.t.Context()), "protected branch main")
	g.refuses(g.push(store), "protected branch main")

	g.api(http.MethodPatch, "/repos/epoq/protected/branch_protections/main", `{"enable_push":true,"enable_push_whitelist":true,"push_whitelist_usernames":["epoq"]}`)
	g.must(store.CheckPush(g.t.Context()))
	g.must(g.push(store))
}

func (g *gitea) testSignatures() {
	options := gitstore.Options{URL: g.repository("signed"), Password: g.token("signed", "write")}
	g.must(g.push(g.store(options)))
	g.api(http.MethodPost, "/repos/epoq/signed/branch_protections", `{"rule_name":"main","enable_push":true,"require_signed_commits":true}`)
	g.refuses(g.push(g.store(options)), "unverified commit")

	for _, options.SigningKey = range []string{g.sshKey, g.addOpenPGPKey()} {
		g.must(g.push(g.store(options)))
	}
}

// addOpenPGPKey gives the user epoq a new key, and returns its private half.
func (g *gitea) addOpenPGPKey() string {
	entity, err := openpgp.NewEntity("Epoq", "", "epoq@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	g.must(err)
	var public, private strings.Builder
	w, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	g.must(err)
	g.must(errors.Join(entity.Serialize(w), w.Close()))
	w, err = armor.Encode(&private, openpgp.PrivateKeyType, nil)
	g.must(err)
	g.must(errors.Join(entity.SerializePrivate(w, nil), w.Close()))
	g.api(http.MethodPost, "/user/gpg_keys", fmt.Sprintf(`{"armored_public_key":%q}`, public.String()))
	return private.String()
}

func (g *gitea) testWebhooks() {
	token := g.token("broker", "write")
	for _, name := range []string{"templates", "secrets"} {
		url := strings.Replace(g.repository(name), "://", "://epoq:"+token+"@", 1)
		g.git(name+".git", "push", url, "main")
		g.edit("epoq.yml", "url: "+name+".git", "url: "+url)
	}
	g.edit("epoq.yml", "poll_interval: 100ms", "poll_interval: 1h\n  hook_secret: s3cret")
	broker := g.serve()
	g.eventually("the broker is ready", func() bool {
		status, _ := broker.try(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	target, err := url.Parse(broker.url)
	g.must(err)
	hooks := []struct {
		encoding, secret, authorization string
		want                            int32
		got                             atomic.Int32
	}{
		{encoding: "json", secret: "s3cret", want: http.StatusOK},
		{encoding: "form", secret: "s3cret", want: http.StatusOK},
		{encoding: "json", authorization: "Bearer s3cret", want: http.StatusOK},
		{encoding: "json", secret: "mistaken", want: http.StatusUnauthorized},
	}
	// Each hook is judged by itself: Gitea may still announce the first push to some of them.
	for n := range hooks {
		hook, relay := &hooks[n], httputil.NewSingleHostReverseProxy(target)
		relay.ModifyResponse = func(r *http.Response) error {
			hook.got.Store(int32(r.StatusCode))
			return nil
		}
		server := httptest.NewServer(relay)
		g.t.Cleanup(server.Close)
		g.api(http.MethodPost, "/repos/epoq/templates/hooks", fmt.Sprintf(
			`{"type":"gitea","active":true,"events":["push"],"authorization_header":%q,"config":{"url":"%s/hooks/git","content_type":%q,"secret":%q}}`,
			hook.authorization, server.URL, hook.encoding, hook.secret))
	}
	g.must(g.push(g.store(gitstore.Options{URL: g.url + "/epoq/templates.git", Password: token})))
	for n := range hooks {
		g.eventually("a hook is answered", func() bool { return hooks[n].got.Load() != 0 })
		mustEqual(g.t, fmt.Sprint("the answer to hook ", n), hooks[n].want, hooks[n].got.Load())
	}
}
