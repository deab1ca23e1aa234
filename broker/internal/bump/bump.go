// Package bump moves the models of a working copy to new versions of stemcells and releases.
// It edits single values in place, and proves the result by rendering every plan.
package bump

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An Order says what to bump.
type Order struct {
	Targets []Target
	// Services, unless there are none, are the only ones to change.
	Services []string
	// Root is the directory of the models.
	Root string
}

// A Result is what a bump changes, once it is written.
type Result struct {
	Edits []Edit `json:"edits"`
	// Services are those whose manifests change.
	Services []Service `json:"services"`
	// Uploads are what the director must be given by hand, since some model has no url and sha1 for it.
	Uploads  []Upload `json:"uploads"`
	Warnings []string `json:"warnings"`

	edited map[string][]byte
}

// An Edit is the change of one value. From is empty for one that is added, and To for one that is removed.
type Edit struct {
	File string `json:"file"`
	Line int    `json:"line"`
	What string `json:"what"`
	From string `json:"from"`
	To   string `json:"to"`
}

// A Service is one whose manifests change. Linked says that its instances get the change with no rollout.
type Service struct {
	Name   string `json:"name"`
	Linked bool   `json:"linked"`
}

// An Upload is a stemcell or a release. Its URL is a guess from the old one, or empty.
type Upload struct {
	Kind    manifests.ArtifactKind `json:"kind"`
	Name    string                 `json:"name"`
	Version string                 `json:"version"`
	URL     string                 `json:"url,omitempty"`
}

// A bump is the work on one order.
type bump struct {
	Order
	Result
	original, draft draft
	// chosen are the subjects of the order's services, and others those that must stay as they are.
	chosen, others []subject
	goals          []goal
}

// Plan works out an order's edits, and changes nothing. Its error names all that cannot be bumped.
func Plan(checkout fs.FS, order Order) (Result, error) {
	b := &bump{Order: order, original: newDraft(checkout), draft: newDraft(checkout)}
	b.Result = Result{Edits: []Edit{}, Services: []Service{}, Uploads: []Upload{}, Warnings: []string{}}
	for _, step := range []func() error{b.readSubjects, b.findGoals, b.editModels, b.raiseVersions, b.prove, b.warnOfOverrides} {
		if err := step(); err != nil {
			return Result{}, err
		}
	}
	b.edited = b.draft.edited
	return b.Result, nil
}

func (b *bump) readSubjects() error {
	asked, err := templates.NewReader(b.Root, b.Order.Services).Catalog(b.original)
	if err != nil {
		return err
	}
	all, err := templates.NewReader(b.Root, nil).Catalog(b.original)
	if err != nil {
		return err
	}
	if err := b.checkServices(asked, all); err != nil {
		return err
	}
	var problems []error
	for _, svc := range all.Services {
		for _, s := range subjectsOf(b.Root, svc) {
			s.before, err = s.render(b.original)
			sharesModel := slices.ContainsFunc(asked.Services, func(other *service.Service) bool { return other.Model == svc.Model })
			switch {
			case err != nil && sharesModel && svc.OffersOn(s.director, s.plan):
				problems = append(problems, fmt.Errorf("%s does not render, so what it uses cannot be told: %w", s, err))
			case err != nil:
			case asked.Named(svc.Name) != nil:
				b.chosen = append(b.chosen, s)
			default:
				b.others = append(b.others, s)
			}
		}
	}
	return errors.Join(problems...)
}

func (b *bump) checkServices(asked, all *service.Catalog) error {
	var names []string
	for _, svc := range all.Services {
		names = append(names, svc.Name)
	}
	for _, name := range b.Order.Services {
		svc := all.Named(name)
		if svc == nil && len(all.Problems) == 0 {
			return fmt.Errorf("there is no service file named %.60q%s", name, service.Suggest(name, names))
		}
		if svc != nil && svc.Hosted() {
			return fmt.Errorf("%s has no model of its own: bump the service of its parent", name)
		}
	}
	return errors.Join(asked.Problems...)
}

func (b *bump) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(b.Warnings, text) {
		b.Warnings = append(b.Warnings, text)
	}
}

// warnOfOverrides names the instances that a rollout will leave at another version.
// An override is an exception that somebody has made on purpose, so it is not edited.
func (b *bump) warnOfOverrides() error {
	reader := templates.NewReader(b.Root, nil)
	ids, err := reader.Overridden(b.original)
	if err != nil {
		return err
	}
	for _, id := range ids {
		overrides, err := reader.Overrides(b.original, id)
		if err != nil {
			b.warn("what the overrides of %s set cannot be told: %v", id, err)
			continue
		}
		rec, _ := reader.Record(b.original, id) // the records may be on another branch, and then any plan may be the instance's
		for _, s := range b.chosen {
			if rec == nil || s.describes(rec) {
				b.warnOfOverride(s, id, overrides, rec != nil)
			}
		}
	}
	return nil
}

func (b *bump) warnOfOverride(s subject, id string, overrides map[string]string, isItsPlan bool) {
	dir := templates.OverridesDir + "/" + id
	manifest, err := s.renderWith(b.draft, func(rec *record.Record) { rec.Desired.Overrides = overrides })
	if err != nil {
		if isItsPlan {
			b.warn("%s does not render with the model, so a rollout will leave its instance behind: %v", dir, err)
		}
		return
	}
	for _, t := range b.Targets {
		artifacts, _ := t.Kind.In(manifest) // the director refuses a manifest that has no such list
		for _, a := range artifacts {
			if t.Kind.Is(a, t.Name) && a.Version != t.Version {
				b.warn("%s keeps %s at %s for that instance: edit or remove the override", dir, t, a.Version)
			}
		}
	}
}
