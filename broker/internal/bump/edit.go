package bump

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func (b *bump) editModels() error {
	var problems []error
	for _, g := range b.goals {
		if !g.changes() {
			continue
		}
		err := b.set(g, "version", g.field(versionOf), g.is.Version)
		if err == nil {
			err = b.set(g, "url", g.field(urlOf), g.is.URL)
		}
		if err == nil {
			err = b.set(g, "sha1", g.field(sha1Of), g.is.SHA1)
		}
		if err != nil {
			problems = append(problems, g.refuse(err))
		}
	}
	return errors.Join(problems...)
}

// set makes one key of a goal's artifact as it is wanted, unless the edit for another plan has done so.
func (b *bump) set(g goal, key string, v value, wanted string) error {
	what := fmt.Sprintf("%s %s %s", g.target.Kind, g.target.Name, key)
	now, err := v(b.draft)
	switch {
	case err != nil || now == wanted:
		return err
	case now == "":
		return b.add(g, key, Edit{What: what, To: wanted})
	}
	place, err := v.locate(b.draft, scalar.reads)
	if errors.Is(err, errNotWritten) {
		place, err = v.locate(b.draft, scalar.mayFillTo)
	}
	if err != nil {
		return fmt.Errorf("its %s must be changed by hand: %w", key, err)
	}
	edit := Edit{What: what, From: place.node.Value, To: wanted}
	if wanted != "" {
		return b.apply(place, edit, func() ([]byte, error) { return place.replaced(wanted) })
	}
	if err := b.remove(place, key, v, edit); err != nil {
		return err
	}
	return b.set(g, key, v, wanted) // it may have hidden an earlier one
}

// add puts a url after the artifact's version, or if that is set elsewhere after its name, and a sha1 after the url.
func (b *bump) add(g goal, key string, edit Edit) error {
	for _, beside := range []value{g.field(urlOf), g.field(versionOf), g.field(labelOf)} {
		place, err := beside.locate(b.draft, func(s scalar, text string) bool {
			isItsKey := s.key != nil && slices.Contains([]string{"url", "version", "name", "os"}, s.key.Value)
			isItsValue := s.reads(text) || s.mayFillTo(text)
			return isItsKey && isItsValue && s.parent != s.root
		})
		if err == nil {
			return b.apply(place, edit, func() ([]byte, error) { return place.followedBy(key, place.asText(edit.To)) })
		}
	}
	return fmt.Errorf("its %s must be added by hand, since variables or operations make up the whole entry", key)
}

func (b *bump) remove(place scalar, key string, v value, edit Edit) error {
	without := place.withoutKey
	if place.setsByOperation(key) {
		without = place.withoutOperation
	}
	trial := *b
	isItsOwn := place.setsByOperation(key) || place.key != nil && place.key.Value == key
	if isItsOwn && trial.apply(place, edit, without) == nil {
		if left, err := v(trial.draft); err == nil && !variable.MatchString(left) {
			*b = trial
			return nil
		}
	}
	return fmt.Errorf("its %s at %s is the old version's, and cannot be removed from there: give --sha1, and --url if the old one does not show the version", key, place)
}

func (b *bump) apply(place scalar, edit Edit, edited func() ([]byte, error)) error {
	data, err := edited()
	if err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	edit.File, edit.Line = place.path, place.node.Line
	b.draft, b.Edits = b.draft.with(place.path, data), append(b.Edits, edit)
	return nil
}

// raiseVersions gives each plan whose manifest changes a version of its own service that nothing has had.
func (b *bump) raiseVersions() error {
	var changed []subject
	for _, g := range b.goals {
		if g.changes() {
			changed = append(changed, g.subject)
		}
		b.warnOfEdits(g)
	}
	// From the lowest up, so that the plans of a service keep their order.
	slices.SortStableFunc(changed, func(x, y subject) int {
		return cmp.Or(cmp.Compare(x.svc.Name, y.svc.Name), record.CompareVersions(x.plan.Version(), y.plan.Version()))
	})
	raised := map[[2]string]string{} // by service and old version
	for _, s := range changed {
		if svc := (Service{s.svc.Name, s.svc.Layout == record.Linked}); !slices.Contains(b.Result.Services, svc) {
			b.Result.Services = append(b.Result.Services, svc)
		}
		if err := b.raise(s, raised); err != nil {
			return fmt.Errorf("%s: its maintenance_info.version must be raised by hand: %w", s, err)
		}
	}
	return nil
}

func (b *bump) raise(s subject, raised map[[2]string]string) error {
	old := s.plan.Version()
	if now, err := s.version(b.draft); err != nil || now != old {
		return err
	}
	if old == "" && s.svc.Layout == record.Linked { // its instances follow the model, and need none
		return nil
	}
	key := [2]string{s.svc.Name, old}
	if raised[key] == "" {
		next, err := b.freeVersion(s)
		if err != nil {
			return err
		}
		raised[key] = next
	}
	edit := Edit{What: "service " + s.svc.Name + " version", From: old, To: raised[key]}
	if old == "" {
		return b.addVersion(s, edit)
	}
	place, err := value(s.version).locate(b.draft, scalar.reads)
	if err != nil {
		return err
	}
	b.warnOfDescription(s)
	return b.apply(place, edit, func() ([]byte, error) { return place.replaced(edit.To) })
}

// freeVersion returns the next patch version that no plan offers, and that has not been frozen with another model.
func (b *bump) freeVersion(s subject) (string, error) {
	reader, svc, err := s.serviceIn(b.draft)
	if err != nil {
		return "", err
	}
	version, err := semver.StrictNewVersion(cmp.Or(s.plan.Version(), "1.0.0-0"))
	if err != nil {
		return "", err
	}
	for {
		version = new(version.IncPatch())
		isOffered := func(plan service.Plan) bool { return record.CompareVersions(plan.Version(), version.String()) == 0 }
		isTaken := slices.ContainsFunc(svc.Catalog.Plans, isOffered) || slices.ContainsFunc(s.svc.Catalog.Plans, isOffered)
		if !isTaken && !reader.IsFrozen(b.draft, svc.Name+"/"+version.String()) {
			return version.String(), nil
		}
	}
}

// addVersion gives a service its first, without which no rollout could move its instances.
func (b *bump) addVersion(s subject, edit Edit) error {
	model := value(func(d draft) (string, error) {
		_, svc, err := s.serviceIn(d)
		if err != nil {
			return "", err
		}
		return svc.Model, nil
	})
	place, err := model.locate(b.draft, func(found scalar, text string) bool { return found.parent == found.root && found.reads(text) })
	if err != nil {
		return err
	}
	return b.apply(place, edit, func() ([]byte, error) { return place.followedBy("maintenance_info", "{version: "+edit.To+"}") })
}

func (b *bump) warnOfDescription(s subject) {
	if description := s.plan.MaintenanceInfo.Description; description != "" {
		b.warn("%s: maintenance_info.description tells tenants what the upgrade brings, and still says %q", s.svc.Name, description)
	}
}

// warnOfEdits names the changes of a model that have been waiting for a new version.
func (b *bump) warnOfEdits(g goal) {
	s := g.subject
	values := s.svc.AtVersion(record.Values{PlanID: s.plan.ID}, s.plan.Version())
	edited, err := templates.NewReader(b.Root, nil).Edited(b.original, b.original, s.svc, values)
	switch {
	case err != nil:
		b.warn("%s: the model cannot be compared with %s: %v", s.svc.Name, values.Frozen, err)
	case len(edited) == 0:
	case slices.ContainsFunc(b.goals, func(other goal) bool { return other.subject.svc == s.svc && other.changes() }):
		b.warn("%s: the new version also brings what was edited since %s was frozen: %s", s.svc.Name, values.Frozen, strings.Join(edited, ", "))
	default:
		b.warn("%s: what was edited since %s was frozen reaches no instance until you raise maintenance_info.version: %s", s.svc.Name, values.Frozen, strings.Join(edited, ", "))
	}
}
