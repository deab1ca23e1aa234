package pipeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// Git has only references to secret parameters, but the director and errands have
// their values. What either says passes through this file on its way to git or the log.

// A Redactor takes the values of an instance's secret parameters out of a text. A broker.Broker is one.
type Redactor interface {
	RedactSecrets(ctx context.Context, rec *record.Record, text string) (string, error)
}

// quotable returns another program's text as it may be kept.
func (p *Pipeline) quotable(ctx context.Context, i instance, text string) string {
	rec := i.record
	if text != "" && p.redactor != nil && i.lacksValues() {
		return record.Withheld
	}
	if text == "" || !p.reader.ReachesSecrets(i.Templates, rec) {
		return text
	}
	if p.redactor == nil || i.directorUnknown {
		return record.Withheld
	}
	redacted, err := p.redactor.RedactSecrets(ctx, rec, text)
	if err != nil {
		p.log.Warn("a text is left out of a report, since the instance's secrets cannot be read", "instance", rec.InstanceID, "error", err)
		return record.Withheld
	}
	return redacted
}

// lacksValues reports whether the director may have values that the record has not, and so
// secrets that cannot be looked for: after a restore, or when another worker has closed the
// claim, and the next request has dropped what that deploy tried.
func (i instance) lacksValues() bool {
	unknown := func(e completion.Epoq) bool {
		return !slices.ContainsFunc(i.record.AllValues(), func(v record.Values) bool { return v.Epoq == e })
	}
	lost := func(held completion.Epoq) bool { return held.Supersedes(i.record.Desired.Epoq) && unknown(held) }
	report := i.actual.Report
	return i.claimed() && report.Action == completion.Deploy && unknown(report.Epoq) || lost(i.actual.Holds()) || lost(i.onDirector)
}

// withHeld adds the epoq that the director holds, which after a restore of both repositories git cannot show.
func (j *job) withHeld(ctx context.Context, i instance) instance {
	if j.p.redactor != nil {
		manifest, err := j.p.director.Manifest(ctx, j.deployment)
		i.onDirector, i.directorUnknown = markerOf(manifest).Epoq, err != nil && !errors.Is(err, director.ErrNotFound)
	}
	return i
}

// errandResults returns the results of a task. They are redacted before anything cuts them.
func (j *job) errandResults(ctx context.Context, i instance, task int) ([]director.ErrandResult, error) {
	results, err := j.p.director.ErrandResults(ctx, task)
	i = j.withHeld(ctx, i)
	for n, r := range results {
		results[n].Stdout, results[n].Stderr = j.p.quotable(ctx, i, r.Stdout), j.p.quotable(ctx, i, r.Stderr)
	}
	return results, err
}

// committable returns a manifest from the director as git may have it. At a restart the
// director fills in the variables outside properties, and so those of the marker. Of
// such a manifest only the marker is kept, with references again.
func committable(manifest []byte, rec *record.Record) []byte {
	marker := markerOf(manifest)
	suspect := len(rec.Secrets()) > 0 || bytes.Contains(manifest, []byte("((epoq_secret_"))
	if len(manifest) == 0 || !marker.MayShowSecrets(suspect) {
		return manifest
	}
	bare := rec.Desired
	bare.Parameters = nil
	values, err := marker.Values(bare)
	if err != nil || values.Parameters == nil || !marker.MayShowSecrets(false) { // which parameters are secret cannot be told
		return placeholder(rec, marker.Epoq)
	}
	stub := *rec
	stub.Desired, stub.Deployed, stub.Applied = values, record.Values{}, record.Values{}
	vars, _, err := stub.Vars(func(name string) string { return name })
	if err != nil {
		return placeholder(rec, marker.Epoq)
	}
	indented := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(string(vars), "---"), "\n"), "\n", "\n  ")
	return []byte(completion.PlaceholderHead + "name: " + rec.Deployment + "\ncoab_completion_marker:" + indented + "\n")
}
