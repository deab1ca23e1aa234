package work

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// Git has only references to secret parameters and variables, but the director and errands
// have their values. What either says passes through this file on its way to git or the log.

// A Redactor knows the secrets that a text about an instance may quote. held is the
// director's manifest, or nil. It fails unless it knows all. A broker.Broker is one.
type Redactor interface {
	SecretsOf(ctx context.Context, rec *record.Record, held []byte) (*record.Redaction, error)
}

// Redact removes a subject's parameters from a text for the log.
func Redact(s Subject, text string) string { return s.values().Redact(text) }

// SecretsOf returns the secrets that a text about a subject may quote. held is the director's manifest, or nil.
func (s *Source) SecretsOf(ctx context.Context, subject Subject, held []byte) (*record.Redaction, error) {
	if s.Redactor == nil {
		return nil, errors.New("the pipeline has no Redactor")
	}
	if lacksValues(subject, MarkerOf(held).Epoq) {
		return nil, errors.New("the director may have values that the record has not")
	}
	return s.Redactor.SecretsOf(ctx, subject.values(), held)
}

// lacksValues reports whether the director may have values that the record has not, and so
// secrets that cannot be looked for: after a restore, or when another worker has closed the
// claim, and the next request has dropped what that deploy tried.
func lacksValues(s Subject, onDirector completion.Epoq) bool {
	rec, report := s.values(), s.Report()
	unknown := func(e completion.Epoq) bool {
		return !slices.ContainsFunc(rec.AllValues(), func(v record.Values) bool { return v.Epoq == e })
	}
	lost := func(held completion.Epoq) bool { return held.Supersedes(rec.Desired.Epoq) && unknown(held) }
	deploying := Claimed(report) && report.Action == completion.Deploy
	if deploying && unknown(report.Epoq) {
		return true
	}
	if i, isInstance := s.(Instance); isInstance && lost(i.Actual.OnDirector()) {
		return true
	}
	return lost(onDirector)
}

// LeftOut returns what stands for a text that cannot be searched, and logs why. where says who has the text.
func (s *Source) LeftOut(subject Subject, cause error, where string) string {
	s.Log.Warn("a text is left out of a report, since it cannot be searched for secrets", "instance", subject.values().InstanceID, "error", cause)
	return record.LeftOut(where)
}

// Reported returns a text of another CI's as it may be kept.
func (s *Source) Reported(ctx context.Context, subject Subject, text string) string {
	if text == "" {
		return ""
	}
	secrets, err := s.SecretsOf(ctx, subject, nil)
	if err == nil {
		return secrets.Apply(text)
	}
	if quotesNothing(subject, text) {
		return text
	}
	return s.LeftOut(subject, err, "An operator can find its task with `bosh tasks --recent`, and read it with `bosh task`.")
}

// stockWords are those in which a CI says what has failed.
var stockWords = strings.Fields(`a after an and are as at backup be been before bosh broke broken build by cancelled cannot ci could
	delete delete-deployment deleted deploy deployed deployment did director does down end epoq errand errands every exists failed failure for found
	gone has have ignored in instance instance's is it its job killed known left machine machines manifest name no not of on one or out pipeline
	records rendered request run same say service's smoke so stopped supersedes task test tests that the this time timed to untouched upload was were which with`)

var epoqText = regexp.MustCompile(`^\d+\.\d{10}$`)

// quotesNothing reports whether a text has only stock words, the names of the instance's errands, and
// epoqs. It needs no search, so a tenant gets "the errand smoke-tests failed." from any CI.
func quotesNothing(s Subject, text string) bool {
	errands := s.values().Settings.Errands
	known := slices.Concat(stockWords, errands.PostDeploy, errands.PreDelete, errands.PreUpgrade)
	if run, isRun := s.(Run); isRun {
		known = append(known, run.Errand)
	}
	for word := range strings.FieldsSeq(text) {
		word = strings.TrimRight(word, ".,:;")
		if !epoqText.MatchString(word) && !slices.ContainsFunc(known, func(stock string) bool { return strings.EqualFold(stock, word) }) {
			return false
		}
	}
	return true
}
