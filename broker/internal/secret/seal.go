package secret

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	namePrefix = "epoq_secret_"
	// maxSecrets is how many secret values an instance may have at once.
	maxSecrets = 32
)

// ErrPending ends a decision that needs CredHub first. Other writers wait while
// a decision is made, so none may wait for CredHub.
var ErrPending = errors.New("the decision needs CredHub first")

// A Sealer puts references in place of the secrets of one request. It calls nobody:
// see Vaults.With. The zero value is ready, and on its own serves for a trial.
type Sealer struct {
	vaults *Vaults // nil in a trial

	known  map[variable]any // nil for one that CredHub lacks
	drafts []*draft
	resent map[string]sentValue // by the name of the lost value that each replaces

	toRead  *record.Record
	toStore []*draft
}

type sentValue struct {
	location string
	value    any
}

// A draft is a value that has been given a name.
type draft struct {
	variable
	owner owner
	sentValue
	// sentTo may have it.
	sentTo *Vault
	// named says that a record which was ready to commit refers to it, on the director chosen last.
	named bool
	// inGit says that the record has had the value in clear.
	inGit bool
}

// An owner is an instance as of its latest operation. A name has that operation's counter,
// and is committed only on top of it. So once there is a later one, no request can add the name.
// A create that is decided again may choose another director, and then gets other names.
type owner struct {
	instanceID, deployment, director string
	counter                          int
}

func ownerOf(rec *record.Record) owner {
	text, _, _ := strings.Cut(rec.Last().Epoq.String(), ".")
	counter, _ := strconv.Atoi(text) // an epoq starts with a number
	return owner{rec.InstanceID, rec.Deployment, rec.DirectorName(), counter}
}

// With calls decide until that no longer returns ErrPending, and in between reads
// and stores what it has asked for.
func (vs *Vaults) With(ctx context.Context, decide func(*Sealer) error) (err error) {
	s := &Sealer{vaults: vs, known: map[variable]any{}, resent: map[string]sentValue{}}
	defer func() {
		for _, d := range s.drafts {
			if d.sentTo != nil && (err != nil || !d.named) { // what was committed is in use, even if a restore takes the commit
				d.sentTo.released.Store(d.variable, d.owner.instanceID)
			}
		}
	}()
	for {
		if err := decide(s); !errors.Is(err, ErrPending) {
			return err
		}
		if err := s.readPending(ctx); err != nil {
			return err
		}
		if err := s.storePending(ctx); err != nil {
			return err
		}
		s.toRead, s.toStore = nil, nil
	}
}

func (s *Sealer) readPending(ctx context.Context) error {
	rec := s.toRead
	if rec == nil {
		return nil
	}
	v, err := s.vaults.Of(rec)
	if err != nil {
		return err
	}
	values, err := v.read(ctx, rec.Deployment, rec.Secrets())
	if err != nil {
		return err
	}
	for _, name := range rec.Secrets() {
		s.known[variable{rec.Deployment, name}] = values[name]
	}
	return nil
}

// storePending stores the drafts that Ready has asked for, which are one instance's.
func (s *Sealer) storePending(ctx context.Context) error {
	if len(s.toStore) == 0 {
		return nil
	}
	v, err := s.vaults.named(s.toStore[0].owner.director)
	if err != nil {
		return err
	}
	return each(ctx, v, s.toStore, func(ctx context.Context, d *draft) error {
		d.sentTo = v // even if the answer is lost
		return v.CredHub.Set(ctx, v.Path(d.deployment, d.name), map[string]any{"value": d.value})
	})
}

// stores reports whether names go to a director's CredHub. In a trial none do.
func (s *Sealer) stores(director string) bool {
	if s.vaults == nil {
		return false
	}
	v, err := s.vaults.named(director)
	return err == nil && v.CredHub != nil
}

// lacksCredHub reports whether an instance's director has none. A trial lacks nothing.
func (s *Sealer) lacksCredHub(rec *record.Record) bool {
	return s.vaults != nil && !s.stores(rec.DirectorName())
}

// draftOf returns the draft of a new value. Equal values at one location get one name.
func (s *Sealer) draftOf(o owner, location string, value any) *draft {
	earlier := 0
	for _, d := range s.drafts {
		if d.location != location {
			continue
		}
		if d.owner == o && reflect.DeepEqual(d.value, value) {
			return d
		}
		earlier++
	}
	name := fmt.Sprintf("%s%d_%s", namePrefix, o.counter, strings.ToLower(rand.Text()))
	if !s.stores(o.director) { // so that a repeat gets the same digest, and instances the same difference
		name = namePrefix + "0_" + params.Digest(nil, location, strconv.Itoa(earlier))
	}
	d := &draft{variable: variable{o.deployment, name}, owner: o, sentValue: sentValue{location, value}}
	s.drafts = append(s.drafts, d)
	return d
}

func (d *draft) reference() string { return record.SecretReference(d.name) }

// Instance returns an instance with references in place of the values that were stored
// before their parameters became secret, and new ones for the lost values that the request
// has sent again. svc may be nil.
func (s *Sealer) Instance(i lifecycle.Instance, svc *service.Service) lifecycle.Instance {
	if i.Record == nil {
		return i
	}
	rec, o, versions := *i.Record, ownerOf(i.Record), append(i.Record.AllValues(), i.Marked)
	sealAll := func(v *record.Values) {
		paths := svc.SecretPaths(v.Parameters, versions...)
		if len(paths)+len(s.resent) == 0 {
			return
		}
		// A schema's default is no secret: the catalog has it.
		given, all := map[string]bool{}, v.Given == nil
		seal := func(location string, value any) any {
			if again, ok := s.resent[record.SecretName(value)]; ok {
				return s.draftOf(o, again.location, again.value).reference()
			}
			if record.SecretName(value) != "" || !all && !given[location] {
				return value
			}
			d := s.draftOf(o, location, value)
			d.inGit = true
			return d.reference()
		}
		v.Given = params.MapSecrets(v.Given, paths, func(location string, value any) any {
			given[location] = true
			return seal(location, value)
		})
		v.Parameters = params.MapSecrets(v.Parameters, paths, seal)
		i.Record = &rec
	}
	rec.EditValues(sealAll)
	sealAll(&i.Marked)
	return i
}

// Request returns a request with references in place of its secrets. A value that
// the instance has already gets the reference that it has, so a repeat is known as one.
func (s *Sealer) Request(req lifecycle.Request, i lifecycle.Instance, svc *service.Service, now time.Time) (lifecycle.Request, error) {
	o, held := owner{req.InstanceID, svc.DeploymentName(req.InstanceID), cmp.Or(req.Director, record.DefaultDirector), 0}, map[string][]string{}
	req.Secrets = map[string]any{}
	var versions []record.Values
	if rec := i.Record; rec != nil {
		o, versions = ownerOf(rec), append(rec.AllValues(), i.Marked)
		o.director = cmp.Or(req.Director, o.director) // a deleted instance's id may be used on another
		// The values of an instance that is gone may be removed at any moment.
		judged := len(req.Parameters) > 0 || req.PlanID != "" && req.PlanID != rec.Desired.PlanID
		if judged && rec.Deletion.Gone.IsZero() {
			var err error
			if held, err = s.open(rec, req.Secrets); err != nil {
				return req, err
			}
		}
	}
	listed, paths := map[string]any{}, svc.SecretPaths(req.Parameters, versions...)
	params.MapSecrets(req.Parameters, paths, func(location string, value any) any {
		listed[location] = value
		return value
	})
	if err := checkCount(len(listed), versions); err != nil {
		return req, err
	}
	for location := range held { // also of parameters that are no longer listed
		paths = append(paths, params.PathOf(location))
	}
	sent := map[string]any{}
	req.Parameters = params.MapSecrets(req.Parameters, paths, func(location string, value any) any {
		sent[location] = value
		for _, name := range held[location] {
			if reflect.DeepEqual(req.Secrets[name], value) {
				return record.SecretReference(name)
			}
		}
		if listed[location] == nil {
			return value
		}
		sealed := s.draftOf(o, location, value).reference()
		req.Secrets[record.SecretName(sealed)] = value
		return sealed
	})
	req.Resent = len(s.resent) > 0
	return req, s.replaceLost(i, held, req.Secrets, sent, now)
}

// replaceLost has the values sent take the place of those in force that CredHub lacks. It is
// not enough to desire them: the director also resolves previous_values, and a repair
// starts from what is applied.
func (s *Sealer) replaceLost(i lifecycle.Instance, held map[string][]string, known, sent map[string]any, now time.Time) (err error) {
	if len(held) == 0 {
		return nil
	}
	names := needed(i, now)
	for _, location := range slices.Sorted(maps.Keys(held)) {
		for _, name := range held[location] {
			if known[name] != nil || !slices.Contains(names, name) {
				continue
			}
			if sent[location] == nil {
				return lifecycle.Refuse(lifecycle.InvalidRequest, "The stored value of %.200s has been lost. Send it again, with any other change.", location)
			}
			s.resent[name], err = sentValue{location, sent[location]}, ErrPending
		}
	}
	return err
}

// checkCount lets an instance keep as many secrets as it has had, also if they are over the limit.
func checkCount(secrets int, earlier []record.Values) error {
	limit := maxSecrets
	for _, v := range earlier {
		limit = max(limit, len(v.Secrets()))
	}
	if secrets > limit {
		return lifecycle.Invalid(fmt.Errorf("an instance may have %d secret values at most", limit))
	}
	return nil
}

// open adds a record's secrets to values. It returns their names by location, the desired one first.
func (s *Sealer) open(rec *record.Record, values map[string]any) (map[string][]string, error) {
	known := map[variable]any{}
	maps.Copy(known, s.known)
	for _, d := range s.drafts {
		known[d.variable] = d.value
	}
	for _, name := range rec.Secrets() {
		value, read := known[variable{rec.Deployment, name}]
		if !read {
			s.toRead = rec
			return nil, ErrPending
		}
		if value != nil {
			values[name] = value
		}
	}
	return namesByLocation(rec), nil
}

// Ready returns nil if a record may be committed: CredHub has every value that it refers to.
func (s *Sealer) Ready(rec *record.Record) error {
	if len(s.drafts) == 0 {
		return nil
	}
	if err := checkCount(len(rec.Desired.Secrets()), rec.AllValues()[1:]); err != nil {
		return err
	}
	names := rec.Secrets()
	s.toStore = slices.DeleteFunc(slices.Clone(s.drafts), func(d *draft) bool { return d.sentTo != nil || !slices.Contains(names, d.name) })
	if len(s.toStore) > 0 && s.lacksCredHub(rec) {
		return refuseWithoutCredHub(s.toStore)
	}
	if len(s.toStore) > 0 {
		return ErrPending
	}
	for _, d := range s.drafts {
		if d.owner.instanceID == rec.InstanceID {
			d.named = slices.Contains(names, d.name) || d.named && d.owner.director == rec.DirectorName()
		}
	}
	return nil
}

func refuseWithoutCredHub(drafts []*draft) error {
	first := slices.MinFunc(drafts, func(a, b *draft) int { return strings.Compare(a.location, b.location) })
	return lifecycle.Refuse(lifecycle.InvalidRequest, "%.200s is a secret, and this broker has no CredHub to keep it in, so nothing was changed. "+
		"Leave it out, or ask the service's operator to add credhub to the broker's configuration. "+
		"If it is no secret, the operator can list it under public_parameters.", first.location)
}
