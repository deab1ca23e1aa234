package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// A versionRange is some versions of a stemcell or a release, as a security notice names them.
type versionRange struct {
	kind   manifests.ArtifactKind
	name   string
	bounds []bound // with none, it has every version
}

type bound struct {
	orders  []int // the results of a comparison with version that are within the bound
	version string
}

var (
	rangeShape = regexp.MustCompile(`^\s*([^\s<>=!/,]+)\s*(.*)$`)
	boundShape = regexp.MustCompile(`^\s*([<>]=?|==?|/)\s*(\d\S*)\s*$`)
	wildcard   = regexp.MustCompile(`\.[xX]$`)

	ordersOf = map[string][]int{"<": {-1}, "<=": {-1, 0}, "=": {0}, "==": {0}, "/": {0}, ">=": {0, 1}, ">": {1}}
)

func parseRange(kind manifests.ArtifactKind, text string) (versionRange, error) {
	example := map[manifests.ArtifactKind]string{manifests.Stemcell: "ubuntu-jammy<1.720", manifests.Release: "postgres>=55,<56.0.5"}[kind]
	wrong := fmt.Errorf("%s: %.60q is not a name, alone or with <, <=, =, >= or > and an exact version, as in '%s'", kind, text, example)
	parts := rangeShape.FindStringSubmatch(text)
	if parts == nil {
		return versionRange{}, wrong
	}
	r := versionRange{kind: kind, name: parts[1]}
	if parts[2] == "" {
		return r, nil
	}
	for piece := range strings.SplitSeq(parts[2], ",") {
		found := boundShape.FindStringSubmatch(piece)
		if found == nil || kind.CheckVersion(found[2]) != nil || wildcard.MatchString(found[2]) {
			return r, wrong
		}
		r.bounds = append(r.bounds, bound{ordersOf[found[1]], found[2]})
	}
	return r, nil
}

// contains fails for an artifact of which that cannot be told.
func (r versionRange) contains(a manifests.Artifact) (bool, error) {
	if strings.Contains(a.Label(), "((") {
		return false, fmt.Errorf("its manifest names a %s by a variable", r.kind)
	}
	if !r.kind.Is(a, r.name) {
		return false, nil
	}
	for _, b := range r.bounds {
		order, err := r.kind.Compare(a.Version, b.version)
		if err != nil {
			return false, fmt.Errorf("it has %s/%s, which only its director can resolve", a.Label(), a.Version)
		}
		if !slices.Contains(b.orders, order) {
			return false, nil
		}
	}
	return true, nil
}

// ranges returns those of the filter's Stemcells and Releases.
func (f Filter) ranges() (ranges []versionRange, _ error) {
	for n, text := range slices.Concat(f.Stemcells, f.Releases) {
		kind := manifests.Release
		if n < len(f.Stemcells) {
			kind = manifests.Stemcell
		}
		r, err := parseRange(kind, text)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}
