package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// The errors of Show and IDs wrap one of these.
var (
	ErrNotFound  = errors.New("there is no such instance")
	ErrAmbiguous = errors.New("more than one instance matches")
)

// A Lookup says how a command's needs differ from the usual ones.
type Lookup struct {
	// Deleted gives a name to the deleted instance that had it, and not to a live one.
	Deleted bool
	// Unconfirmed is for what cannot be undone and is not asked about. It refuses the
	// start of an id that is no GUID, which may be the whole id of an instance that is gone.
	Unconfirmed bool
}

// IDs returns the id of the instance that each ref names, as for Show.
func (d Doctor) IDs(ctx context.Context, how Lookup, refs ...string) ([]string, error) {
	v, err := d.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	ids := slices.Clone(refs)
	var census *Census
	for n, ref := range refs {
		if hasRecord(v, ref) { // so a pipeline's commands need not read the fleet
			continue
		}
		if census == nil {
			if census, err = d.TakeCensus(v, nil); err != nil {
				return nil, err
			}
		}
		line, err := how.find(census.Instances, ref)
		if err != nil {
			return nil, err
		}
		if line.InstanceID == "" {
			return nil, fmt.Errorf("the instance of %s cannot be read: %s", line.Deployment, line.Description)
		}
		ids[n] = line.InstanceID
	}
	return ids, nil
}

// hasRecord counts a record that cannot be read, so that its id never leads to another instance.
func hasRecord(v fleet.View, id string) bool {
	if !record.ValidID(id) {
		return false
	}
	rec, err := v.Reader.Record(v.Templates, id)
	return rec != nil || err != nil
}

// find returns the instance with an id, else the one with that deployment name, else the only one
// that has the name or whose id or deployment name starts so. Tenants choose names, so a
// name never wins over another instance's id, or the start of it.
func (how Lookup) find(instances []*describe.Instance, ref string) (*describe.Instance, error) {
	if ref == "" {
		return nil, fmt.Errorf("%w: the id is empty", ErrNotFound)
	}
	if found := where(instances, func(i *describe.Instance) bool { return i.InstanceID == ref }); len(found) > 0 {
		return only(found, ref)
	}
	if found := where(instances, func(i *describe.Instance) bool { return i.Deployment == ref }); len(found) > 0 {
		return only(found, ref)
	}
	named := how.named(instances, ref)
	begun := where(instances, func(i *describe.Instance) bool { return startsWith(i, ref) && !slices.Contains(named, i) })
	found, err := only(slices.Concat(named, begun), ref)
	if err != nil || len(named) > 0 {
		return found, err
	}
	if how.Unconfirmed && !describe.EndsInGUID(found.InstanceID) {
		return nil, fmt.Errorf("%w: %.80q is only the start of %s, and may be the id of another that is gone; give the whole id or the name", ErrNotFound, ref, found.Ref())
	}
	return found, nil
}

// named passes over the deleted instances whose name has been used again.
func (how Lookup) named(instances []*describe.Instance, name string) []*describe.Instance {
	all := where(instances, func(i *describe.Instance) bool { return fold(i.Name) == fold(name) })
	preferred := where(all, func(i *describe.Instance) bool { return (string(i.State) == string(lifecycle.Deleted)) == how.Deleted })
	if len(preferred) > 0 {
		return preferred
	}
	return all
}

func startsWith(i *describe.Instance, ref string) bool {
	if describe.EndsInGUID(i.InstanceID) && strings.HasPrefix(fold(i.InstanceID), fold(ref)) {
		return true
	}
	return strings.HasPrefix(i.InstanceID, ref) || strings.HasPrefix(i.Deployment, ref)
}

func where(instances []*describe.Instance, matches func(*describe.Instance) bool) (found []*describe.Instance) {
	for _, i := range instances {
		if matches(i) {
			found = append(found, i)
		}
	}
	return found
}

func only(found []*describe.Instance, ref string) (*describe.Instance, error) {
	const listed = 5
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: none is named %.80q, and no id or deployment name starts so", ErrNotFound, ref)
	}
	if len(found) == 1 {
		return found[0], nil
	}
	var refs []string
	for _, i := range found {
		if fold(i.Name) == fold(ref) && i.Tenant() != "" {
			refs = append(refs, fmt.Sprintf("%s (in %.80q)", i.Ref(), i.Tenant()))
		} else {
			refs = append(refs, i.Ref())
		}
	}
	slices.Sort(refs)
	if len(refs) > listed {
		refs = append(refs[:listed], fmt.Sprintf("and %d more", len(refs)-listed))
	}
	return nil, fmt.Errorf("%w %.80q: %s", ErrAmbiguous, ref, strings.Join(refs, ", "))
}
