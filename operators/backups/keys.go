package backups

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
)

const howToMakeAKey = "make one with age-keygen, and keep a copy elsewhere, as no backup opens without it"

// keyring encrypts with the first key, and decrypts with any.
type keyring struct {
	recipient  age.Recipient
	identities []age.Identity
}

// parseKeys takes keys, or whole files of age-keygen. Its errors never quote one, and so drop age's.
func parseKeys(texts []string) (keyring, error) {
	if len(texts) == 0 {
		return keyring{}, badOption("keys", "must list a key, as nothing is stored unencrypted: "+howToMakeAKey)
	}
	var ring keyring
	for i, text := range texts {
		option := fmt.Sprintf("keys[%d]", i)
		words := keyWords(text)
		if len(words) == 0 {
			return keyring{}, badOption(option, "holds no key: "+howToMakeAKey)
		}
		for _, word := range words {
			identity, recipient, err := parseKey(word)
			if err != nil {
				return keyring{}, badOption(option, err.Error())
			}
			if ring.recipient == nil {
				ring.recipient = recipient
			}
			ring.identities = append(ring.identities, identity)
		}
	}
	return ring, nil
}

// keyWords returns the words of a key file but for its comments. YAML folds the lines of a quoted
// or plain text into one, so a secret key counts even if it follows a comment on its line, provided
// that the text has only that line.
func keyWords(text string) (words []string) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	folded := !strings.Contains(text, "\n")
	for line := range strings.Lines(text) {
		content, comment, _ := strings.Cut(line, "#")
		words = append(words, strings.Fields(content)...)
		for word := range strings.FieldsSeq(comment) {
			if folded && strings.HasPrefix(word, secretKeyPrefix) {
				words = append(words, word)
			}
		}
	}
	return words
}

const secretKeyPrefix = "AGE-SECRET-KEY-"

func parseKey(word string) (age.Identity, age.Recipient, error) {
	if key, err := age.ParseX25519Identity(word); err == nil {
		return key, key.Recipient(), nil
	}
	if key, err := age.ParseHybridIdentity(word); err == nil {
		return key, key.Recipient(), nil
	}
	if strings.HasPrefix(word, "age1") {
		return nil, nil, errors.New("is a public key: give the line that starts with " + secretKeyPrefix)
	}
	if strings.HasPrefix(word, secretKeyPrefix) {
		return nil, nil, errors.New("is cut short or mistyped: copy the whole line from the key's file")
	}
	return nil, nil, errors.New("is not an age key, which starts with " + secretKeyPrefix + ": " + howToMakeAKey)
}

func (k keyring) encrypt(to io.Writer, write func(io.Writer) error) error {
	plain, err := age.Encrypt(to, k.recipient)
	if err != nil {
		return err
	}
	if err := write(plain); err != nil {
		return err
	}
	return plain.Close()
}

// decrypt reads the header. What age says of a bad one quotes the object, which may be anything.
func (k keyring) decrypt(from io.Reader) (io.Reader, error) {
	plain, err := age.Decrypt(from, k.identities...)
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return nil, ErrWrongKey
	}
	if err != nil {
		return nil, fmt.Errorf("%w: it does not start as a file of age does", ErrDamaged)
	}
	return plain, nil
}
