package pipeline

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// Git has only references to secret parameters and variables, but the director and errands
// have their values. What either says passes through this file on its way to git or the log.

// A Redactor knows the secrets that a text about an instance may quote. held is the
// director's manifest, or nil. It fails unless it knows all. A broker.Broker is one.
type Redactor interface {
	SecretsOf(ctx context.Context, rec *record.Record, held []byte) (*record.Redaction, error)
}

// secretsOf returns the secrets of an instance, for which the director holds a manifest, or nil.
func (p *Pipeline) secretsOf(ctx context.Context, i instance, held []byte) (*record.Redaction, error) {
	if p.redactor == nil {
		return nil, errors.New("the pipeline has no Redactor")
	}
	if i.lacksValues(markerOf(held).Epoq) {
		return nil, errors.New("the director may have values that the record has not")
	}
	return p.redactor.SecretsOf(ctx, i.record, held)
}

// secrets is secretsOf with the director's manifest, which after a restore of both repositories git cannot show.
func (j *job) secrets(ctx context.Context, i instance) (*record.Redaction, error) {
	held, err := j.p.director.Manifest(ctx, j.deployment)
	if err != nil && !errors.Is(err, director.ErrNotFound) {
		return nil, err
	}
	return j.p.secretsOf(ctx, i, held)
}

// lacksValues reports whether the director may have values that the record has not, and so
// secrets that cannot be looked for: after a restore, or when another worker has closed the
// claim, and the next request has dropped what that deploy tried.
func (i instance) lacksValues(onDirector completion.Epoq) bool {
	unknown := func(e completion.Epoq) bool {
		return !slices.ContainsFunc(i.record.AllValues(), func(v record.Values) bool { return v.Epoq == e })
	}
	lost := func(held completion.Epoq) bool { return held.Supersedes(i.record.Desired.Epoq) && unknown(held) }
	report := i.actual.Report
	return i.claimed() && report.Action == completion.Deploy && unknown(report.Epoq) || lost(i.actual.Holds()) || lost(onDirector)
}

// leftOut returns what stands for a text that cannot be searched, and logs why. where says who has the text.
func (p *Pipeline) leftOut(i instance, cause error, where string) string {
	p.log.Warn("a text is left out of a report, since it cannot be searched for secrets", "instance", i.record.InstanceID, "error", cause)
	return record.LeftOut(where)
}

// quotable returns the director's text about a task as it may be kept. A request that it refuses has the task 0.
func (j *job) quotable(ctx context.Context, i instance, task int, text string) string {
	secrets, err := j.secrets(ctx, i)
	if err == nil {
		return secrets.Apply(text)
	}
	if task == 0 {
		return j.p.leftOut(i, err, "The director's own log has it.")
	}
	return j.p.leftOut(i, err, fmt.Sprintf("An operator can read it with `bosh task %d`.", task))
}

// errandResults returns the results of a task. They are redacted before anything cuts them.
func (j *job) errandResults(ctx context.Context, i instance, task int) ([]director.ErrandResult, error) {
	results, err := j.p.director.ErrandResults(ctx, task)
	if err != nil || !slices.ContainsFunc(results, func(r director.ErrandResult) bool { return r.Stdout+r.Stderr != "" }) {
		return results, err
	}
	secrets, err := j.secrets(ctx, i)
	if err != nil {
		notice := j.p.leftOut(i, err, fmt.Sprintf("An operator can read it with `bosh task %d --result`.", task))
		for n := range results {
			results[n].Stdout, results[n].Stderr = notice, ""
		}
		return results, nil
	}
	for n, r := range results {
		results[n].Stdout, results[n].Stderr = secrets.Apply(r.Stdout), secrets.Apply(r.Stderr)
	}
	return results, nil
}

// reported returns a text of another CI's as it may be kept.
func (p *Pipeline) reported(ctx context.Context, i instance, text string) string {
	if text == "" {
		return ""
	}
	secrets, err := p.secretsOf(ctx, i, nil)
	if err == nil {
		return secrets.Apply(text)
	}
	if i.quotesNothing(text) {
		return text
	}
	return p.leftOut(i, err, "An operator can find its task with `bosh tasks --recent`, and read it with `bosh task`.")
}

// stockWords are those in which a CI says what has failed.
var stockWords = strings.Fields(`a after an and are as at backup be been before bosh broke broken build by cancelled cannot ci could
	delete delete-deployment deleted deploy deployed deployment did director does down end epoq errand errands every exists failed failure for found
	gone has have ignored in instance instance's is it its job killed known left machine machines manifest name no not of on one or out pipeline
	records rendered request run same say service's smoke so stopped supersedes task test tests that the this time timed to untouched upload was were which with`)

var epoqText = regexp.MustCompile(`^\d+\.\d{10}$`)

// quotesNothing reports whether a text has only stock words, the names of the instance's errands, and
// epoqs. It needs no search, so a tenant gets "the errand smoke-tests failed." from any CI.
func (i instance) quotesNothing(text string) bool {
	errands := i.record.Terms.Errands
	known := slices.Concat(stockWords, errands.PostDeploy, errands.PreDelete, errands.PreUpgrade)
	if i.run != nil {
		known = append(known, i.run.Errand)
	}
	for word := range strings.FieldsSeq(text) {
		word = strings.TrimRight(word, ".,:;")
		if !epoqText.MatchString(word) && !slices.ContainsFunc(known, func(stock string) bool { return strings.EqualFold(stock, word) }) {
			return false
		}
	}
	return true
}
