package pipeline

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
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

type noCredHub struct{}

func (noCredHub) SecretsOf(context.Context, *record.Record, []byte) (*record.Redaction, error) {
	return nil, errors.New("there is no CredHub")
}

func TestATextAboutValuesThatTheRecordLacksIsLeftOut(t *testing.T) {
	first := completion.Next(time.Now())
	second := completion.Next(time.Now(), first)
	third := completion.Next(time.Now(), second)
	claim := completion.Report{Epoq: second, Action: completion.Deploy, State: completion.InProgress, Claim: "c"}
	for name, c := range map[string]struct {
		desired completion.Epoq
		actual  completion.Actual
		want    string
	}{
		"the record has them":        {second, completion.Actual{Report: claim}, "it refused"},
		"the record has moved on":    {third, completion.Actual{Report: claim}, "[Left out"},
		"the record has gone back":   {first, completion.Actual{Report: claim}, "[Left out"},
		"they are deployed and lost": {first, completion.Actual{Deployed: second}, "[Left out"},
	} {
		i := instance{record: &record.Record{Desired: record.Values{Epoq: c.desired}}, actual: c.actual}
		if got := New(Options{Redactor: passwords{}}).reported(t.Context(), i, "it refused"); !strings.HasPrefix(got, c.want) {
			t.Errorf("when %s, the text is %q", name, got)
		}
	}
}

func TestWithNoCredHubOnlyAReasonInStockWordsIsKept(t *testing.T) {
	i := instance{record: &record.Record{Terms: record.ServiceSettings{Errands: record.Errands{PostDeploy: []string{"warm-up"}}}}}
	for reason, kept := range map[string]bool{"The errand warm-up failed.": true, "bosh deploy failed.": true, "bosh deploy failed: hunter": false} {
		if got := New(Options{Redactor: noCredHub{}}).reported(t.Context(), i, reason); (got == reason) != kept {
			t.Errorf("%q became %q", reason, got)
		}
	}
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

func TestAValueInThePlaceOfAVariableIsFound(t *testing.T) {
	const source = `{groups: [{name: a, env: ((tls)), url: "db://((user)):((password))@host"}, {name: b, disk: 1}]}`
	for manifest, want := range map[string]bool{
		source: false,
		`{groups: [{name: b, disk: 2}, {name: a, env: ((other))}]}`:  false,
		`{groups: [{name: a, env: {private_key: x}}]}`:               true,
		`{groups: [{name: b}, {name: a, url: "db://((user)):x@h"}]}`: true,
	} {
		if fillsIn([]byte(source), []byte(manifest)) != want {
			t.Errorf("fillsIn is not %t for %s", want, manifest)
		}
	}
}
