package manifests

import "testing"

func TestVersionsAreOrderedAsTheDirectorOrdersThem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind ArtifactKind
		a, b string
		want int
	}{
		{Stemcell, "1.9", "1.10", -1},
		{Stemcell, "1.72", "1.720", -1},
		{Stemcell, "621", "621.0", 0},
		{Stemcell, "1471_2", "1471.10", -1},
		{Release, "2.0.0-rc.1", "2", -1},
		{Release, "2+dev.1", "2", 1},
		{Release, "2.1-dev", "2+dev.1", 0},
		{Release, "2.a", "2.5", 1},
	} {
		if got, err := c.kind.Compare(c.a, c.b); got != c.want || err != nil {
			t.Errorf("%s against %s is %d, %v; want %d", c.a, c.b, got, err, c.want)
		}
	}
	for _, text := range []string{"", "latest", "1.latest", "create", "((v))", "1..2", "1 .2"} {
		if _, err := Release.Compare("1", text); err == nil {
			t.Errorf("%q was compared", text)
		}
	}
}
