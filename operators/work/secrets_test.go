package work

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// noSecrets is a Redactor that knows of none, or fails.
type noSecrets struct{ err error }

func (n noSecrets) SecretsOf(context.Context, *record.Record, []byte) (*record.Redaction, error) {
	return &record.Redaction{}, n.err
}

func sourceWith(credHubErr error) *Source {
	return &Source{Redactor: noSecrets{credHubErr}, Log: slog.New(slog.DiscardHandler)}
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
		i := Instance{Instance: lifecycle.Instance{Record: &record.Record{Desired: record.Values{Epoq: c.desired}}, Actual: c.actual}}
		if got := sourceWith(nil).Reported(t.Context(), i, "it refused"); !strings.HasPrefix(got, c.want) {
			t.Errorf("when %s, the text is %q", name, got)
		}
	}
}

func TestWithNoCredHubOnlyAReasonInStockWordsIsKept(t *testing.T) {
	i := Instance{Instance: lifecycle.Instance{Record: &record.Record{Settings: record.ServiceSettings{Errands: record.Errands{PostDeploy: []string{"warm-up"}}}}}}
	for reason, kept := range map[string]bool{"The errand warm-up failed.": true, "bosh deploy failed.": true, "bosh deploy failed: hunter": false} {
		if got := sourceWith(errors.New("there is no CredHub")).Reported(t.Context(), i, reason); (got == reason) != kept {
			t.Errorf("%q became %q", reason, got)
		}
	}
}
