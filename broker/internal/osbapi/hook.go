package osbapi

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
)

// maxHookBody is GitHub's own limit. A body is hashed as it arrives, and only maxBody of a form is kept.
const maxHookBody = 25 << 20

// hookPatience is below the 5 s for which Gitea waits. Other hosts wait longer.
const hookPatience = 4 * time.Second

// gitHook fetches at once, for a git server that announces its pushes.
func (a *API) gitHook(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	status := a.answerHook(w, r)
	a.Count(r.Method, chi.RouteContext(r.Context()).RoutePattern(), status, time.Since(start))
}

func (a *API) answerHook(w http.ResponseWriter, r *http.Request) (status int) {
	if err := checkHookSecret(r, a.HookSecret); err != nil {
		a.Fleet.Log.Warn("a git hook was refused", "from", r.RemoteAddr, "user_agent", fmt.Sprintf("%.100s", r.UserAgent()), "error", err)
		refuse(http.StatusUnauthorized, "The hook's secret is missing or wrong.").write(w)
		return http.StatusUnauthorized
	}
	ctx, cancel := context.WithTimeout(r.Context(), hookPatience)
	defer cancel()
	if _, err := a.Fleet.Fresh(ctx); err != nil {
		a.Fleet.Log.Warn("the fetch that a git hook asked for failed", "error", err)
		// The next poll fetches anyway, and a host switches off a hook that keeps failing.
		writeJSON(w, http.StatusAccepted, health{"git is unreachable"})
		return http.StatusAccepted
	}
	writeJSON(w, http.StatusOK, health{"fetched"})
	return http.StatusOK
}

// checkHookSecret accepts any one proof of the secret. Hosts send several headers
// at once, and Gitea sends an empty signature when it is set up with a token.
func checkHookSecret(r *http.Request, secret string) error {
	tokens, signatures := hookTokens(r), hookSignatures(r)
	wanted := sha256.Sum256([]byte(secret))
	for _, token := range tokens {
		if given := sha256.Sum256([]byte(token)); hmac.Equal(given[:], wanted[:]) {
			return nil
		}
	}
	switch {
	case len(signatures) > 0:
		return checkHookSignatures(r, signatures, secret)
	case len(tokens) > 0:
		return errors.New("its token is not git.hook_secret")
	}
	return errors.New("it has no signature or token; give the webhook the value of git.hook_secret")
}

// hookTokens returns GitLab's token, a bearer token, and the password that Azure DevOps sends.
func hookTokens(r *http.Request) []string {
	_, password, _ := r.BasicAuth()
	tokens := []string{r.Header.Get("X-Gitlab-Token"), password}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		tokens = append(tokens, token)
	}
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" })
}

// hookSignatures returns the HMAC-SHA256 of GitHub and Gitea, and that of Bitbucket.
func hookSignatures(r *http.Request) (signatures [][]byte) {
	for _, header := range []string{"X-Hub-Signature-256", "X-Hub-Signature"} {
		text, ok := strings.CutPrefix(r.Header.Get(header), "sha256=")
		if signature, err := hex.DecodeString(text); ok && err == nil && len(signature) > 0 {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}

func checkHookSignatures(r *http.Request, signatures [][]byte, secret string) error {
	matches := func(mac hash.Hash) bool {
		return slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(signature, mac.Sum(nil)) })
	}
	mac := hmac.New(sha256.New, []byte(secret))
	body := io.TeeReader(http.MaxBytesReader(nil, r.Body, maxHookBody), mac)
	var form []byte
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "application/x-www-form-urlencoded" {
		form, _ = io.ReadAll(io.LimitReader(body, maxBody)) // the next read fails in the same way
	}
	rest, err := io.Copy(io.Discard, body)
	switch {
	case err != nil:
		return fmt.Errorf("reading its body, of %d MiB at most: %w", maxHookBody>>20, err)
	case matches(mac):
		return nil
	case form != nil && rest > 0:
		return errors.New("its signature does not match git.hook_secret, or it is Gitea's and its form is over 1 MiB; have it sent as JSON")
	}
	// GitHub signs a form as it is sent, and Gitea the JSON in it.
	if fields, err := url.ParseQuery(string(form)); err == nil && fields.Has("payload") {
		mac.Reset()
		mac.Write([]byte(fields.Get("payload")))
		if matches(mac) {
			return nil
		}
	}
	return errors.New("its signature does not match git.hook_secret")
}
