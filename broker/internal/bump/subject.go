package bump

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A subject is one of the manifests that a working copy gives: that of a new instance of a plan, on a director.
type subject struct {
	root     string
	svc      *service.Service
	plan     *service.Plan
	director string
	before   []byte
}

func subjectsOf(root string, svc *service.Service) (subjects []subject) {
	if svc.Hosted() {
		return nil
	}
	directors := svc.DirectorNames()
	if len(directors) == 0 {
		directors = []string{record.DefaultDirector}
	}
	for n := range svc.Catalog.Plans {
		// Also where a plan is not on offer, since it may have instances there from before.
		for _, director := range directors {
			subjects = append(subjects, subject{root: root, svc: svc, plan: &svc.Catalog.Plans[n], director: director})
		}
	}
	return subjects
}

func (s subject) String() string {
	name := s.svc.Name + "/" + s.plan.Name
	if len(s.svc.Directors) > 1 {
		name += " on " + s.director
	}
	return name
}

func (s subject) is(other subject) bool { return s.plan == other.plan && s.director == other.director }

// describes reports whether an instance has the subject's plan and vars.
func (s subject) describes(rec *record.Record) bool {
	hasItsVars := s.svc.Directors == nil || rec.DirectorName() == s.director
	return rec.Service == s.svc.Name && rec.Desired.PlanID == s.plan.ID && hasItsVars
}

// serviceIn reads the service's file afresh.
func (s subject) serviceIn(d draft) (*templates.Reader, *service.Service, error) {
	reader := templates.NewReader(s.root, []string{s.svc.Name})
	catalog, err := reader.Catalog(d)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(catalog.Problems...); err != nil {
		return nil, nil, err
	}
	svc := catalog.Named(s.svc.Name)
	if svc.Plan(s.plan.ID) == nil {
		return nil, nil, fmt.Errorf("the plan %s would get another id", s)
	}
	return reader, svc, nil
}

func (s subject) render(d draft) ([]byte, error) { return s.renderWith(d, func(*record.Record) {}) }

func (s subject) renderWith(d draft, adjust func(*record.Record)) ([]byte, error) {
	reader, svc, err := s.serviceIn(d)
	if err != nil {
		return nil, err
	}
	return check.SampleManifest(reader, d, svc, svc.Plan(s.plan.ID), func(rec *record.Record) {
		rec.PlaceOn(s.director)
		adjust(rec)
	})
}

// A value reads one text from a draft.
type value func(draft) (string, error)

// version is that of the subject's plan.
func (s subject) version(d draft) (string, error) {
	_, svc, err := s.serviceIn(d)
	if err != nil {
		return "", err
	}
	return svc.Plan(s.plan.ID).Version(), nil
}

// field returns the value of something in the nth artifact of a kind.
func (s subject) field(kind manifests.ArtifactKind, n int, get func(manifests.Artifact) string) value {
	return func(d draft) (string, error) {
		manifest, err := s.render(d)
		if err != nil {
			return "", err
		}
		artifacts, err := kind.In(manifest)
		if err != nil || n >= len(artifacts) {
			return "", errors.Join(err, fmt.Errorf("a %s would be lost", kind))
		}
		return get(artifacts[n]), nil
	}
}

// probe is a valid version, which no file has.
const probe = "987654.0.0-probe"

var errNotWritten = errors.New("no file has it as a whole value")

// locate finds the scalar from which a value comes. It follows no ops, variables or anchors
// itself: it changes each scalar that looks like the value in turn, and sees whether the value follows.
func (v value) locate(d draft, looksLike func(scalar, string) bool) (scalar, error) {
	d.read = map[string]bool{}
	text, err := v(d)
	if err != nil {
		return scalar{}, err
	}
	cause := errNotWritten
	for _, file := range slices.Sorted(maps.Keys(d.read)) {
		data, err := d.ReadFile(file)
		if err != nil {
			return scalar{}, err
		}
		written, err := parseSource(file, data)
		if err != nil { // a model may hold any file, and one that counts has been rendered
			continue
		}
		for _, candidate := range written.scalars(written.root) {
			if !looksLike(candidate, text) {
				continue
			}
			follows, err := v.follows(d, candidate)
			if follows {
				return candidate, nil
			}
			if err != nil {
				cause = fmt.Errorf("%s cannot be changed: %w", candidate, err)
			}
		}
	}
	return scalar{}, cause
}

func (v value) follows(d draft, candidate scalar) (bool, error) {
	data, err := candidate.replaced(probe)
	if err != nil {
		return false, err
	}
	text, err := v(d.with(candidate.path, data))
	return text == probe, err
}
