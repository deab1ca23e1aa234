package lifecycle

import (
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

// A restore of the secrets repository takes a deployment's files too, and its parent must not go while it is there.
func TestMissingFilesDoNotProveThatADeploymentHasGone(t *testing.T) {
	dismantled := func(i Instance) Instance {
		i = deleting(i)
		i.Actual = completion.Actual{}
		return stepped(i, start)
	}
	deployed := dismantled(inState(Ready))
	for name, c := range map[string]struct {
		i    Instance
		want State
	}{
		"no report":          {deployed, Deleting},
		"its errand fails":   {failed(deployed), DeleteFailed},
		"reported as gone":   {reported(deployed, completion.Succeeded), Deleted},
		"was never deployed": {dismantled(inState(CreateFailed)), Deleted},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, c.want, c.i.State(start))
			err := Childless(inState(Ready).Record, []Instance{c.i}, "", start)
			equal(t, c.want != Deleted, err != nil)
		})
	}
}
