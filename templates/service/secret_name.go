package service

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

var (
	// word matches each word of a name in camelCase, snake_case, kebab-case or capitals.
	word = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// secretEnding matches the end of a name whose words are joined, since people also write "dbpassword".
	secretEnding = regexp.MustCompile(`(pass(word|wd|phrase|code)?|pwd|psk|secret|token|credential|creds|masterauth|` +
		`(private|priv|api|access|secret|encryption|master|signing|shared|license|auth|account|tls|ssl|client|server|ssh|admin|root|hmac|jwt|session|cookie)key|secretid)s?$`)
	ordinaryEnding = regexp.MustCompile(`(by|com|sur|over|under|multi|single)pass$`)
	// formWords may follow the word that makes a secret's name, as in privateKeyPem.
	formWords = []string{"hash", "value", "pem", "base", "b", "hex", "json", "data", "text", "string", "plain", "plaintext",
		"confirm", "confirmation", "old", "new", "admin", "root", "user", "db"}
	// describingWords make a name that has "password" in its middle a setting, as in passwordMinLength.
	describingWords = strings.Fields(`min max length size policy policies complexity strength history reuse required enabled check validation
		encryption hashing algorithm method type mode format cost rounds auth authentication file path name url ref field column
		ttl age lifetime expiry expiration expire expires rotation reset timeout attempts retries lock prompt hint`)
	// amountWords make a number an amount, as in maxToken.
	amountWords = []string{"max", "maximum", "min", "minimum", "num", "number", "per", "days", "hours", "minutes", "seconds"}
	switchWords = []string{"", "true", "false", "yes", "no", "on", "off"}
	digits      = regexp.MustCompile(`^\d+$`)
)

func wordsOf(name string) []string {
	return each(word.FindAllString(name, -1), strings.ToLower)
}

// IsPasswordName reports whether a name is that of a password, a token or a private key,
// in any spelling. One that only describes a password, such as passwordMinLength, is not.
func IsPasswordName(name string) bool {
	words := wordsOf(name)
	if at := slices.Index(words, "for"); at > 0 {
		words = words[:at]
	}
	for len(words) > 1 && slices.Contains(formWords, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if len(words) > 0 && words[len(words)-1] == "pw" {
		return true
	}
	if at := slices.IndexFunc(words, func(w string) bool { return slices.Contains([]string{"password", "passwd", "passphrase"}, w) }); at >= 0 {
		return !slices.ContainsFunc(words[at+1:], func(w string) bool { return slices.Contains(describingWords, w) })
	}
	joined := strings.Join(words, "")
	return secretEnding.MatchString(joined) && !ordinaryEnding.MatchString(joined)
}

// couldBePassword reports whether a value under a password's name is more than a switch or an amount.
func couldBePassword(name string, value any) bool {
	words := wordsOf(name)
	isAmount := slices.ContainsFunc(words, func(word string) bool { return slices.Contains(amountWords, word) })
	switch v := value.(type) {
	case string:
		if digits.MatchString(v) {
			return !isAmount
		}
		return !slices.Contains(switchWords, strings.ToLower(v))
	case json.Number:
		joined := strings.Join(words, "")
		isPlural := strings.HasSuffix(joined, "s") && !strings.HasSuffix(joined, "pass")
		return IsPasswordName(name) && !isAmount && !isPlural
	}
	return false
}

// CouldBePassword reports whether a name is a password's, and its value more than a switch or an amount.
func CouldBePassword(name string, value any) bool {
	return IsPasswordName(name) && couldBePassword(name, value)
}
