package record

import "github.com/Masterminds/semver/v3"

// CompareVersions orders semantic versions, with any other text below them all.
func CompareVersions(a, b string) int {
	first, firstErr := semver.StrictNewVersion(a)
	second, secondErr := semver.StrictNewVersion(b)
	switch {
	case firstErr == nil && secondErr == nil:
		return first.Compare(second)
	case firstErr == nil:
		return 1
	case secondErr == nil:
		return -1
	}
	return 0
}

// CompareVersion orders two states by their versions.
func (v Values) CompareVersion(other Values) int { return CompareVersions(v.Version, other.Version) }
