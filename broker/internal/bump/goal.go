package bump

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A goal is what one stemcell or release of one manifest is to become.
type goal struct {
	subject subject
	target  Target
	index   int // in the manifest's list
	was, is manifests.Artifact
}

func (g goal) changes() bool { return !reflect.DeepEqual(g.was, g.is) }

func (g goal) field(get func(manifests.Artifact) string) value {
	return g.subject.field(g.target.Kind, g.index, get)
}

func (g goal) refuse(err error) error { return fmt.Errorf("%s, %s: %w", g.subject, g.target, err) }

func labelOf(a manifests.Artifact) string   { return a.Label() }
func versionOf(a manifests.Artifact) string { return a.Version }
func urlOf(a manifests.Artifact) string     { return a.URL }
func sha1Of(a manifests.Artifact) string    { return a.SHA1 }

func (b *bump) findGoals() error {
	var problems []error
	for _, t := range b.Targets {
		var names []string
		earlier := len(problems)
		for _, s := range b.chosen {
			artifacts, err := t.Kind.In(s.before)
			if err == nil {
				err = b.addGoals(s, t, artifacts)
			}
			if err != nil {
				problems = append(problems, goal{subject: s, target: t}.refuse(err))
			}
			for _, a := range artifacts {
				names = append(names, a.Label())
			}
		}
		if len(problems) == earlier {
			problems = append(problems, b.checkTarget(t, names))
		}
	}
	return errors.Join(problems...)
}

func (b *bump) addGoals(s subject, t Target, artifacts []manifests.Artifact) error {
	withoutDefaults, err := s.renderWith(b.original, func(rec *record.Record) { rec.Desired.Parameters = map[string]any{} })
	if err != nil {
		return err
	}
	forOtherTenant, err := t.Kind.In(withoutDefaults)
	if err != nil || len(forOtherTenant) != len(artifacts) {
		return fmt.Errorf("a tenant's parameter decides which %ss the manifest has", t.Kind)
	}
	for n, a := range artifacts {
		other := forOtherTenant[n]
		switch {
		case strings.Contains(a.Label(), "(("):
			return fmt.Errorf("whether it is in use cannot be told, since no file gives %s a value", a.Label())
		case other.Label() != a.Label() || a.Label() == check.StandIn:
			return fmt.Errorf("whether it is in use cannot be told, since a tenant's parameter names a %s", t.Kind)
		case !t.Kind.Is(a, t.Name):
			continue
		case other.Version != a.Version || other.URL != a.URL || strings.Contains(a.Version, check.StandIn):
			return errors.New("a tenant's parameter sets its version, which no edit of the model changes")
		}
		if err := b.addGoal(goal{subject: s, target: t, index: n, was: a}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bump) addGoal(g goal) (err error) {
	written := g.was.Version
	switch {
	case strings.Contains(written, "(("):
		return fmt.Errorf("no file gives its version %s a value, so the director takes that from CredHub: write the version into the model", written)
	case written == "":
		return errors.New("it has no version: write the one in use into the model")
	case manifests.Floats(written) || written == "create":
		return fmt.Errorf("its version is %s, so each deploy decides anew, and what it replaces cannot be told: write the exact version into the model", written)
	}
	if written != g.target.Version {
		place, err := g.field(versionOf).locate(b.original, scalar.reads)
		if err != nil {
			return fmt.Errorf("its version %s must be changed by hand: %w", written, err)
		}
		written = place.node.Value
	}
	var upload string
	if g.is, upload, err = g.target.wanted(g.was, written); err != nil {
		return err
	}
	b.goals = append(b.goals, g)
	if g.changes() && manifests.WhyNotUploaded(g.is.URL, g.is.SHA1) != "" {
		b.addUpload(Upload{g.target.Kind, g.target.Name, g.target.Version, upload})
	}
	return nil
}

// addUpload lists each URL once, and an upload with none only if no model has had one.
func (b *bump) addUpload(upload Upload) {
	unknown := upload
	unknown.URL = ""
	b.Uploads = slices.DeleteFunc(b.Uploads, func(u Upload) bool { return u == unknown })
	isListed := slices.ContainsFunc(b.Uploads, func(u Upload) bool {
		sameArtifact := u.Kind == upload.Kind && u.Name == upload.Name
		return u == upload || upload.URL == "" && sameArtifact
	})
	if !isListed {
		b.Uploads = append(b.Uploads, upload)
	}
}

// checkTarget refuses a target that no model has, and a checksum that fits no model or cannot fit all.
func (b *bump) checkTarget(t Target, namesInUse []string) error {
	goals := slices.DeleteFunc(slices.Clone(b.goals), func(g goal) bool { return g.target != t })
	if len(goals) == 0 {
		return fmt.Errorf("no model%s uses %s%s", b.scope(), t, service.Suggest(t.Name, namesInUse))
	}
	if t.SHA1 == "" {
		return nil
	}
	if !slices.ContainsFunc(goals, func(g goal) bool { return g.is.SHA1 == t.SHA1 }) {
		return fmt.Errorf("no model has a url for %s, to go with the checksum: give --url too", t)
	}
	goals = slices.DeleteFunc(goals, func(g goal) bool { return g.was.URL == "" })
	for _, g := range goals {
		first := goals[0]
		if tarballOf(g.was.URL, g.was.Version) != tarballOf(first.was.URL, first.was.Version) {
			return fmt.Errorf("%s and %s have different tarballs of %s, and one checksum cannot fit both: bump each with --service, or leave out --sha1 and upload them yourself", first.subject, g.subject, t)
		}
	}
	return nil
}

func (b *bump) scope() string {
	if len(b.Order.Services) == 0 {
		return ""
	}
	return " of " + strings.Join(b.Order.Services, " or ")
}
