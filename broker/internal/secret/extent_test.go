package secret

import (
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

func TestOnlyEvidenceNarrowsTheValuesInUse(t *testing.T) {
	const none, some, all = completion.Unchanged, completion.Partial, completion.Applied
	for name, c := range map[string]struct{ reported, seen, want completion.Extent }{
		"a dry run":                                      {"", none, none},
		"a dry run that is pruned":                       {"", "", some},
		"a failure in rendering that is pruned":          {none, "", none},
		"a failure by hand, then one in rendering":       {none, some, some},
		"a failure that is pruned, then a dry run":       {some, none, some},
		"failed post-deploy scripts":                     {all, all, all},
		"failed scripts that are pruned, then a dry run": {all, none, some},
	} {
		if got := extent(c.reported, c.seen); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
