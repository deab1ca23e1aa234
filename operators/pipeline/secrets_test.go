package pipeline

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// passwords is a Redactor that knows these secrets of every instance.
type passwords []string

func (p passwords) SecretsOf(context.Context, *record.Record, []byte) (*record.Redaction, error) {
	var secrets record.Redaction
	for _, password := range p {
		secrets.AddPassword(password)
	}
	return &secrets, nil
}

func TestAnErrandsOutputIsLeftOutWhileOnlyTheDirectorKnowsTheValues(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	templatesBefore, secretsBefore := s.git("templates.git", "rev-parse", "main"), s.git("secrets.git", "rev-parse", "main")
	output := func() string {
		run := s.request("a", "smoke", time.Hour)
		s.must(s.once())
		return s.runReport("a", run).Output
	}
	s.update("a")
	s.must(s.once())
	s.equal("the output", output(), "Ran smoke\n")

	s.git("templates.git", "update-ref", "refs/heads/main", strings.TrimSpace(templatesBefore))
	s.rewindSecrets(strings.TrimSpace(secretsBefore))
	s.lacks("the output", output(), "Ran smoke")
}
