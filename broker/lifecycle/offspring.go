package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// A retained child's errands and its nested broker may need its parent. So the parent's
// retention is prolonged until the child has gone: by a minute at first, and at most an hour at a time.
const (
	firstProlongation   = time.Minute
	longestProlongation = time.Hour
)

// isRetained reports whether a deleted child has been retained, and is not gone yet. A
// database does not count: it runs no errand, and goes with its parent's deployment.
func isRetained(child *record.Record) bool {
	return !child.IsDatabase() && !child.Deletion.RetainUntil.IsZero() && child.Deletion.Gone.IsZero()
}

// GoLast retains a parent whose delete has just begun, if a child is left whose own retention is over.
func GoLast(parent *record.Record, children []Instance, now time.Time) {
	remains := slices.ContainsFunc(children, func(child Instance) bool { return isRetained(child.Record) })
	if remains && parent.Deletion.RetainUntil.IsZero() {
		parent.Deletion.RetainUntil, lastOf(parent).Nested = stamp(now.Add(firstProlongation)), false
	}
}

// Prolonged returns the record of a parent whose retention is over with a longer one, or nil if none of its children is left.
func (i Instance) Prolonged(children []*record.Record, now time.Time) *record.Record {
	n := slices.IndexFunc(children, isRetained)
	if n < 0 {
		return nil
	}
	overdue := now.Sub(children[n].Deletion.RetainUntil)
	rec, _ := i.edit()
	rec.Deletion.RetainUntil = stamp(now.Add(min(max(overdue/4, firstProlongation), longestProlongation)))
	return rec
}
