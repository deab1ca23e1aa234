package lifecycle

import (
	"errors"
	"slices"
)

// A List is all the instances of a view.
type List struct {
	Instances  []Instance
	Unreadable []Unreadable
}

// An Unreadable is an instance whose files make no sense, or are gone. Its names are empty
// where they cannot be told.
type Unreadable struct {
	InstanceID, Deployment, Service string
	Err                             error
	// ParentID is known only of a child that has left a trace.
	ParentID string
	// Lost says that its record has vanished.
	Lost bool
	// Deploying says that a pipeline has claimed a deploy of it, and has given no result.
	Deploying bool
}

// Err names the instances that cannot be read, or is nil.
func (l List) Err() error {
	errs := make([]error, len(l.Unreadable))
	for n, entry := range l.Unreadable {
		errs[n] = entry.Err
	}
	return errors.Join(errs...)
}

// UnreadableOf returns the unreadable instances that are, or may be, of a service, but for children whose parent is known.
func (l List) UnreadableOf(svc string) []Unreadable {
	return slices.DeleteFunc(slices.Clone(l.Unreadable), func(u Unreadable) bool { return u.ParentID != "" || u.Service != "" && u.Service != svc })
}
