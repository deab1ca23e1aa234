package odb

import (
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/service"
)

// What is the same in every deployment can only be judged by its looks. To take a setting for a
// secret costs the operator an edit of the draft, so each doubt is decided that way.

var (
	hasLogin = regexp.MustCompile(`://[^/\s]*@`)
	// saysSecret matches a key or a setting within a text, as in "requirepass x".
	saysSecret = regexp.MustCompile(`(?i)PRIVATE KEY|(pass|pwd|secret|token|credential|auth|key)\w*["']?(\s*[=:]|\s)\s*\S`)
	secretWord = regexp.MustCompile(`(?i)(^|[^a-z])(key|keys|cookie|salt|seed|pin|hash|auth|license|nonce)$|(Key|Cookie|Salt|Seed|Pin|Hash)$`)
	// token matches what may be generated: no word is so long, or has digits and capitals within it.
	token      = regexp.MustCompile(`[A-Za-z0-9]{20,}|[A-Za-z0-9+/=]{8,}|[[:xdigit:]]{8}-[[:xdigit:]]{4}-`)
	plainWords = regexp.MustCompile(`^([/+=]*([a-z]{1,15}|[A-Z][a-z]{2,15}|[A-Z]{1,15}\b))*[/+=]*\d{0,4}$`)
)

// hasSecretName reports whether a key on the way to a value is that of a secret.
func hasSecretName(path string) bool {
	steps := strings.Split(path, "/")
	if at := private.FindStringIndex(path); at != nil {
		steps = strings.Split(path[at[1]:], "/")
	} else {
		steps = steps[len(steps)-1:]
	}
	keys := slices.DeleteFunc(steps, isIndex)
	return slices.ContainsFunc(keys, service.IsPasswordName) || len(keys) > 0 && secretWord.MatchString(keys[len(keys)-1])
}

func isIndex(step string) bool { return strings.Trim(step, "0123456789") == "" }

// looksSecret judges a text, apart from its variables.
func looksSecret(text string) bool {
	if isPublicCertificate(text) {
		return false
	}
	if login := hasLogin.FindString(text); login != "" && !strings.HasSuffix(login, "))@") {
		return true
	}
	return slices.ContainsFunc(reference.Split(text, -1), func(part string) bool {
		return saysSecret.MatchString(part) || slices.ContainsFunc(token.FindAllString(part, -1), looksGenerated)
	})
}

func looksGenerated(word string) bool {
	const longestWord = 19
	unbroken := len(word) > longestWord && !strings.Contains(word, "/")
	return unbroken || !plainWords.MatchString(word)
}

func isPublicCertificate(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "-----BEGIN CERTIFICATE-----") && strings.HasSuffix(text, "-----END CERTIFICATE-----") && !strings.Contains(text, "PRIVATE")
}

// isSwitch reports whether a text says no more than a boolean.
func isSwitch(text string) bool {
	return slices.Contains([]string{"", "yes", "no", "on", "off", "true", "false"}, strings.ToLower(text))
}
