package bump

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/manifests"
)

// prove renders every plan again, and refuses unless each has become what its goals say.
func (b *bump) prove() error {
	if len(b.Edits) == 0 {
		return nil
	}
	var problems []error
	for _, s := range b.chosen {
		if err := b.proveChosen(s); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", s, err))
		}
	}
	for _, s := range b.others {
		after, err := s.render(b.draft)
		if err != nil || !bytes.Equal(after, s.before) {
			return fmt.Errorf("%s takes its version from the same line, and would change too: add --service %[1]s, or give it a version of its own", s.svc.Name)
		}
	}
	return errors.Join(problems...)
}

func (b *bump) proveChosen(s subject) error {
	after, err := s.render(b.draft)
	if err != nil {
		return fmt.Errorf("it would not render any more: %w", err)
	}
	goals := slices.DeleteFunc(slices.Clone(b.goals), func(g goal) bool { return !g.subject.is(s) })
	for _, kind := range []manifests.ArtifactKind{manifests.Stemcell, manifests.Release} {
		if err := proveArtifacts(kind, s.before, after, goals); err != nil {
			return err
		}
	}
	for _, g := range goals {
		if err := b.proveSafe(g, after); err != nil {
			return err
		}
	}
	others, err := otherChanges(s.before, after)
	if err != nil || len(others) == 0 {
		return err
	}
	if !slices.ContainsFunc(goals, goal.changes) {
		return fmt.Errorf("%s would change, since it is set by the same variable or anchor: give the version one of its own", others[0])
	}
	b.warn("%s: %s changes too, since it is set by the same variable or anchor", s.svc.Name, strings.Join(others, ", "))
	return nil
}

func proveArtifacts(kind manifests.ArtifactKind, before, after []byte, goals []goal) error {
	wanted, err := kind.In(before)
	if err != nil { // no target is of this kind
		return nil //nolint:nilerr // the director judges the list
	}
	for _, g := range goals {
		if g.target.Kind == kind {
			wanted[g.index] = g.is
		}
	}
	got, err := kind.In(after)
	if err != nil || len(got) != len(wanted) {
		return fmt.Errorf("it would get other %ss", kind)
	}
	for n, a := range got {
		if !reflect.DeepEqual(a, wanted[n]) {
			return fmt.Errorf("the entry of the %s %s would be wrong, since it shares a variable, an anchor or a line with what is bumped: bump both, or give each its own", kind, a.Label())
		}
	}
	return nil
}

// proveSafe refuses a release that may not read the data on a disk, and a stemcell for which a release is not compiled.
func (b *bump) proveSafe(g goal, after []byte) error {
	if g.was.Version == g.is.Version {
		return nil
	}
	if g.target.Kind == manifests.Stemcell {
		if err := proveCompiled(g, after); err != nil {
			return err
		}
	}
	if order, err := g.target.Kind.Compare(g.is.Version, g.was.Version); err == nil && order >= 0 {
		return nil
	}
	if g.target.Kind == manifests.Release && !g.subject.svc.Disposable {
		losses := slices.DeleteFunc(disks.Compare(g.subject.before, after, disks.Facts{}), func(l disks.Loss) bool { return l.Unchanged })
		if len(losses) > 0 {
			return fmt.Errorf("%s; if you mean that, edit the version by hand and roll it out with --allow-destructive", losses)
		}
	}
	b.warn("%s: %s goes back from %s to %s", g.subject.svc.Name, g.target, g.was.Version, g.is.Version)
	return nil
}

// proveCompiled goes by the director's rule, that packages fit every stemcell with the same first number.
func proveCompiled(g goal, after []byte) error {
	lineOf := func(version string) string { return strings.Split(version, ".")[0] }
	releases, _ := manifests.Release.In(after) // the director judges a list that cannot be read
	for _, release := range releases {
		compiled := slices.DeleteFunc(append(release.ExportedFrom, release.Stemcell), func(c manifests.CompiledFor) bool { return !g.target.Kind.Is(g.is, c.OS) || c.OS == "" })
		fits := func(c manifests.CompiledFor) bool { return lineOf(c.Version) == lineOf(g.is.Version) }
		if len(compiled) > 0 && !slices.ContainsFunc(compiled, fits) {
			return fmt.Errorf("the release %s is compiled for %s/%s, which does not fit %s: change it by hand first", release.Name, compiled[0].OS, compiled[0].Version, g.is.Version)
		}
	}
	return nil
}

// otherChanges returns the paths outside stemcells and releases at which two manifests differ.
func otherChanges(before, after []byte) (paths []string, _ error) {
	lines, err := manifests.Changes(before, after)
	for _, line := range lines {
		path, _, _ := strings.Cut(strings.TrimLeft(line, "+- "), ": ")
		isArtifact := strings.HasPrefix(path, "/stemcells/") || strings.HasPrefix(path, "/releases/")
		if !isArtifact && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}
