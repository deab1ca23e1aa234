// Package journal says who asked for what, and how it ended. It reads the messages
// of git's commits, which outlast the records, and asks the records what is still open.
package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Query selects entries. The zero Query selects all.
type Query struct {
	Since time.Time
	// Instance is what a user has typed. Unless some entry has that very id, Find turns it into one.
	Instance string
	Find     func(context.Context) (id string, _ error)
}

// A Log is the answer to a Query.
type Log struct {
	// Entries are never nil, and have the newest last.
	Entries []Entry
	// Gaps say what may be missing or out of date.
	Gaps []string
}

// Read reads both repositories afresh.
func Read(ctx context.Context, f *fleet.Fleet, q Query) (log Log, _ error) {
	history, err := f.Stores.Templates.History(ctx, q.Since)
	if err != nil {
		return log, err
	}
	if history.Shallow {
		log.Gaps = append(log.Gaps, gapBefore(history.Commits[0], "it is a shallow clone"))
	}
	b := &book{byKey: map[key]*Entry{}}
	for _, commit := range history.Commits {
		b.read(commit)
		if strings.HasPrefix(commit.Message, cutSubject) {
			log.Gaps = append(log.Gaps, gapBefore(commit, "its history was cut"))
		}
	}
	id, err := b.find(ctx, q)
	if err != nil {
		return log, err
	}
	v, err := f.Fresh(ctx) // after the history, so that it has all that the commits began
	if err != nil {
		return log, err
	}
	records, unreadable := b.readRecords(v, id)
	for _, err := range fleet.EachError(unreadable) {
		log.Gaps = append(log.Gaps, "some results may be missing: "+err.Error())
	}
	isUnasked := func(e *Entry) bool {
		ofAnother := id != "" && e.InstanceID != id
		return ofAnother || e.Time.IsZero() || e.Time.Before(q.Since)
	}
	b.entries = slices.DeleteFunc(b.entries, isUnasked)
	for _, e := range b.entries {
		if rec := records[e.InstanceID]; rec != nil && e.deployment == "" {
			e.deployment = rec.Deployment
		}
	}
	if err := b.readSecrets(ctx, f, q); err != nil {
		log.Gaps = append(log.Gaps, "some results, reports and cancellations may be missing: "+err.Error())
	}
	log.Entries = []Entry{}
	for _, e := range slices.DeleteFunc(b.entries, isUnasked) {
		if rec := records[e.InstanceID]; rec != nil {
			e.Name, e.Service = rec.Desired.Name, rec.Service
		}
		e.Time = e.Time.UTC().Truncate(time.Second)
		log.Entries = append(log.Entries, *e)
	}
	slices.SortStableFunc(log.Entries, func(x, y Entry) int { return x.Time.Compare(y.Time) })
	return log, nil
}

// cutSubject starts the commit with which the manual has an operator cut a branch's history.
const cutSubject = "Cut the history before "

func gapBefore(commit gitstore.Commit, cause string) string {
	return fmt.Sprintf("the templates repository has no commit from before %s UTC, since %s; of that time the log has only what records still hold", commit.Time.Format(time.DateTime), cause)
}

// find also knows the instances whose records are gone, by their id or its start.
func (b *book) find(ctx context.Context, q Query) (string, error) {
	if q.Instance == "" {
		return "", nil
	}
	begun := map[string]bool{}
	for _, e := range b.entries {
		if strings.HasPrefix(e.InstanceID, q.Instance) {
			begun[e.InstanceID] = true
		}
	}
	if begun[q.Instance] {
		return q.Instance, nil
	}
	id, err := q.Find(ctx)
	if err != nil && len(begun) == 1 {
		for id := range begun {
			return id, nil
		}
	}
	return id, err
}

// readRecords reads those of one instance, or for "" all. It returns them by id, with what cannot be read.
func (b *book) readRecords(v fleet.View, id string) (map[string]*record.Record, error) {
	var list lifecycle.List
	var err error
	if id == "" {
		list, err = v.List()
		err = errors.Join(err, list.Err(), b.readRollouts(v))
	} else if i, unreadable := v.InstanceWithValues(id); unreadable != nil {
		err = unreadable
	} else if i.Record != nil {
		list.Instances = append(list.Instances, i)
	}
	records, errs := map[string]*record.Record{}, []error{err}
	for _, i := range list.Instances {
		records[i.Record.InstanceID], errs = i.Record, append(errs, b.readRecord(v, i))
	}
	return records, errors.Join(errs...)
}

// readSecrets reads the secrets' history as far back as a query reaches. An instance has nothing there before its first entry.
func (b *book) readSecrets(ctx context.Context, f *fleet.Fleet, q Query) error {
	since := q.Since
	if q.Instance != "" && since.IsZero() && len(b.entries) > 0 {
		since = slices.MinFunc(b.entries, func(x, y *Entry) int { return x.Time.Compare(y.Time) }).Time
	}
	if !since.IsZero() {
		since = since.Add(-lifecycle.SkewTolerance)
	}
	history, err := f.Stores.Secrets.History(ctx, since)
	b.readReports(history.Commits, f.Stores.Secrets != f.Stores.Templates)
	return err
}
