package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// HasSeveralPlatforms reports whether the logins are those of more than one platform.
func (f *Fleet) HasSeveralPlatforms() bool {
	return slices.ContainsFunc(f.Platforms, func(name string) bool { return name != f.Platforms[0] })
}

// ServedTo returns the platform that may use an instance: its owner, or else the first.
func (v View) ServedTo(rec *record.Record) string {
	if rec.Owner != "" || len(v.fleet.Platforms) == 0 {
		return rec.Owner
	}
	return v.fleet.Platforms[0]
}

// RefuseOwnerless refuses an instance with no owner to all but the first platform. The
// caller may be the one that made it, and would forget an instance that it is told is gone.
func (v View) RefuseOwnerless(rec *record.Record) error {
	caller := v.Caller.Platform
	if rec.Owner != "" || caller == "" || caller == v.ServedTo(rec) {
		return nil
	}
	return lifecycle.Refuse(lifecycle.Unavailable,
		"The broker does not know which platform the instance %s belongs to, so nothing was done. Ask the service's operator to run `epoq owner %[1]s --platform %s`.", rec.InstanceID, caller)
}

// Ownerless returns the instances that have no owner and are not gone, and those that cannot be read.
func (v View) Ownerless() (instances []lifecycle.Instance, unreadable []lifecycle.Unreadable, err error) {
	unreadable, err = v.Each(func(i lifecycle.Instance) {
		if i.Record.Owner == "" && i.Record.Deletion.Gone.IsZero() {
			instances = append(instances, i)
		}
	})
	return instances, unreadable, err
}

// An Ownership is the platform that an instance is given to.
type Ownership struct {
	InstanceID string `json:"instance_id"`
	Platform   string `json:"platform"`
	// Was is the owner before, or empty.
	Was string `json:"was"`
}

// NameOwners gives instances the owners that choose returns, all in one commit, and
// fills in each Was. choose runs again whenever another writer was first.
func (f *Fleet) NameOwners(ctx context.Context, choose func(View) ([]Ownership, error)) (named []Ownership, err error) {
	if f.ReadOnly {
		return nil, ErrReadOnly
	}
	err = f.Commit(ctx, func(v View) (_ gitstore.Change, err error) {
		if named, err = choose(v); err != nil {
			return gitstore.Change{}, err
		}
		return v.ownersChange(named)
	})
	if err != nil {
		return nil, err
	}
	return named, nil
}

// OwnersSubject starts the commit of NameOwners, which then has a line "ID: PLATFORM" for each instance.
const OwnersSubject = "Name the owners of instances"

func (v View) ownersChange(named []Ownership) (change gitstore.Change, _ error) {
	var edits templates.Edits
	var lines strings.Builder
	for n, o := range named {
		i, err := v.Instance(o.InstanceID)
		if err != nil {
			return change, lifecycle.About(o.InstanceID, err)
		}
		if i.Record == nil {
			return change, fmt.Errorf("instance %q: there is no record of it", o.InstanceID)
		}
		named[n].Was = i.Record.Owner
		if i.Record.Owner == o.Platform {
			continue
		}
		rec := *i.Record
		rec.Owner = o.Platform
		if err := edits.PutRecord(&rec); err != nil {
			return change, err
		}
		fmt.Fprintf(&lines, "%s: %s\n", o.InstanceID, o.Platform)
	}
	if lines.Len() > 0 {
		change.Message = OwnersSubject + "\n\n" + lines.String()
		repos.AddEdits(&change, edits)
	}
	return change, nil
}
