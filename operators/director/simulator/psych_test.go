package simulator_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The expected values are those of YAML.safe_load in Psych 4.0.3, with symbols
// and aliases allowed.
func TestParseManifestReadsLikePsych(t *testing.T) {
	type object = map[string]any
	for source, want := range map[string]any{
		`1,000`: 1000, `"1,000"`: "1,000", `1,,0`: "1,,0", `1_000`: 1000, `1,000.5`: 1000.5,
		`0755`: 493, `08`: "08", `0x1F`: 31, `0b11`: 3, `0o7`: "0o7", `-0`: 0,
		`18446744073709551616`: new(big.Int).Lsh(big.NewInt(1), 64),
		`1e+06`:                "1e+06", `1.0e+06`: 1e6, `1.10`: 1.1, `1.`: 1.0, `.5`: 0.5, `.`: ".", `1.2.3`: "1.2.3", `-.INF`: math.Inf(-1),
		`12:30`: 45000, `1:02:03`: 3723, `12:60`: "12:60",
		`:sym`: simulator.Symbol("sym"), `':sym'`: ":sym", `:"a b"`: simulator.Symbol("a b"),
		`yEs`: true, `Off`: false, `y`: "y", `nULL`: nil, `~`: nil, ``: nil, `''`: "",
		`!!str 1`: "1", `!!binary aGk=`: "hi", "|-\n  yes": "yes", `"2024-01-31"`: "2024-01-31", `2024-13-01`: "2024-13-01",
		`{yes: 1, "no": 2, a: 1, a: 3}`:      object{"bool(true)": 1, "no": 2, "a": 3},
		`[&a {k: 1}, {k: 2, <<: *a}]`:        []any{object{"k": 1}, object{"k": 1}},
		`{"<<": [{k: 1}, {k: 2, j: 2}]}`:     object{"k": 1, "j": 2},
		`[{"<<": text}, {!!str <<: {k: 1}}]`: []any{object{"<<": "text"}, object{"<<": object{"k": 1}}},
	} {
		got, err := simulator.ParseManifest([]byte("v: " + source))
		if diff := cmp.Diff(want, got["v"], cmp.Comparer(func(a, b *big.Int) bool { return a.Cmp(b) == 0 })); err != nil || diff != "" {
			t.Errorf("%s: %v %s", source, err, diff)
		}
	}
	for _, source := range []string{`2024-01-31`, `2023-2-30`, `2024-01-31T10:00:00Z`, `0x,`, `.e+1`, `!ruby/object:Set {}`, `!ruby/regexp /a/`, `*nowhere`} {
		if got, err := simulator.ParseManifest([]byte("v: " + source)); err == nil {
			t.Errorf("%s was read as %#v", source, got["v"])
		}
	}
}

func FuzzParseManifest(f *testing.F) {
	for _, seed := range []string{redis, "a: &a [*a]", "<<: [{a: :'b'}]", "? [1:2.5]\n: !!float x"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if manifest, err := simulator.ParseManifest(text); (manifest == nil) == (err == nil) {
			t.Errorf("ParseManifest = %v, %v", manifest, err)
		}
	})
}
