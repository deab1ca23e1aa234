package disks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cppforlife/go-semi-semantic/version"
)

type release struct{ Name, Version string }

// olderReleases compares the releases whose jobs run on a group.
func (c change) olderReleases() Losses {
	return judge(c, "releases", releasesOf(c.before, c.releases[0]), releasesOf(c.after, c.releases[1]), func(before, after []release) (lost Losses) {
		for _, old := range before {
			n := slices.IndexFunc(after, func(r release) bool { return r.Name == old.Name })
			if n >= 0 && mayBeOlder(after[n].Version, old.Version) {
				lost = append(lost, c.loss(OlderRelease, "may get an older version of the release "+old.Name+" than wrote its data", old.Version, after[n].Version)...)
			}
		}
		return lost
	})
}

// releasesOf returns those of a manifest's releases that a group may use.
func releasesOf(g group, releases node) node {
	all, isList := releases.([]node)
	jobs, readable := decode[[]struct{ Release string }](g["jobs"])
	if !isList || !readable || len(variablesIn(g["jobs"])) > 0 {
		return releases
	}
	return slices.DeleteFunc(slices.Clone(all), func(item node) bool {
		fields, isMap := item.(map[node]node)
		if !isMap || len(variablesIn(fields["name"])) > 0 {
			return false
		}
		return !slices.Contains(jobs, struct{ Release string }{fmt.Sprint(fields["name"])})
	})
}

// mayBeOlder orders versions as the director does. "3.latest" is the highest that it has under 3.
func mayBeOlder(next, running string) bool {
	if next == running || next == "latest" { // a release that is in use cannot be deleted
		return false
	}
	nextLine, nextFloats := strings.CutSuffix(next, ".latest")
	runningLine, runningFloats := strings.CutSuffix(running, ".latest")
	if nextFloats && strings.HasPrefix(running+".", nextLine+".") {
		return false
	}
	if running == "latest" || runningFloats && strings.HasPrefix(next+".", runningLine+".") {
		return true
	}
	is, isErr := version.NewVersionFromString(nextLine)
	was, wasErr := version.NewVersionFromString(runningLine)
	return isErr != nil || wasErr != nil || is.IsLt(was)
}
