package osbapi_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

const (
	hookPayload = `{"ref": "refs/heads/main", "message": "a+b & c"}`
	formType    = "application/x-www-form-urlencoded"
)

type delivery struct {
	body    string
	headers []string
}

func signature(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return "sha256=" + hex.EncodeToString(mac.Sum(nil))
}

// deliveries imitates each host, set up with a secret.
func deliveries(secret string) map[string]delivery {
	form := url.Values{"payload": {hookPayload}}.Encode()
	large := strings.Repeat(" ", 2<<20) + hookPayload
	return map[string]delivery{
		"github":       {hookPayload, []string{"X-Hub-Signature-256", signature(secret, hookPayload), "X-Hub-Signature", "sha1=00"}},
		"github-form":  {form, []string{"X-Hub-Signature-256", signature(secret, form), "Content-Type", formType}},
		"github-large": {large, []string{"X-Hub-Signature-256", signature(secret, large), "Content-Type", formType}},
		"gitlab":       {hookPayload, []string{"X-Gitlab-Token", secret}},
		"gitea-bearer": {hookPayload, []string{"Authorization", "Bearer " + secret, "X-Hub-Signature-256", "sha256=", "X-Hub-Signature", "sha1="}},
		"gitea-form":   {form, []string{"X-Hub-Signature-256", signature(secret, hookPayload), "Content-Type", formType}},
		"bitbucket":    {hookPayload, []string{"X-Hub-Signature", signature(secret, hookPayload)}},
		"azure-devops": {hookPayload, []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+secret))}},
		"behind-proxy": {hookPayload, []string{"Authorization", "Bearer for-the-proxy", "X-Gitlab-Token", secret}},
	}
}

func withHookSecret(o *broker.Options) { o.HookSecret = "s3cret" }

func TestEachHostsHookFetches(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle(withHookSecret)
	for id, d := range deliveries("s3cret") {
		t.Run(id, func(t *testing.T) {
			r := r.In(t)
			r.Put(id).Token()
			r.Deploy(id)
			r.PollNow(id, "").Is(http.StatusOK, "in progress")
			r.Send(http.MethodPost, "/hooks/git", d.body, d.headers...).Is(http.StatusOK)
			r.PollNow(id, "").Is(http.StatusOK, "succeeded")
		})
	}
}

func TestAHookIsAcceptedWhileGitIsDown(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withHookSecret)
	r.Refuse(".git")
	r.Send(http.MethodPost, "/hooks/git", hookPayload, "X-Gitlab-Token", "s3cret").Is(http.StatusAccepted)
	r.Contains(r.Log.String(), "the fetch that a git hook asked for failed")
}

func TestARefusedHookIsLoggedAndCounted(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Idle().Send(http.MethodPost, "/hooks/git", "", "Authorization", "Bearer ").Is(http.StatusNotFound)
	r := w.Idle(withHookSecret)
	refused := deliveries("mistaken")
	refused["no secret"] = delivery{hookPayload, []string{"Authorization", "", "X-Hub-Signature-256", "sha256="}}
	refused["another body"] = delivery{"{}", deliveries("s3cret")["github"].headers}
	refused["another form"] = delivery{"payload=%7B%7D", deliveries("s3cret")["gitea-form"].headers}
	for _, d := range refused {
		r.Send(http.MethodPost, "/hooks/git", d.body, d.headers...).Is(http.StatusUnauthorized)
	}
	r.Send(http.MethodGet, "/readyz", "").Is(http.StatusServiceUnavailable) // git was not read
	log := w.Log.String()
	if n := strings.Count(log, "a git hook was refused"); n != len(refused) {
		t.Errorf("%d of %d refusals are in the log:\n%s", n, len(refused), log)
	}
	w.Contains(log, "no signature or token", "signature does not match", "token is not")
	w.Lacks(log, "s3cret", "mistaken")
	metrics := httptest.NewRecorder()
	r.Broker.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	w.Contains(metrics.Body.String(), fmt.Sprintf(`epoq_http_requests_total{method="POST",route="/hooks/git",status="401"} %d`, len(refused)))
}
