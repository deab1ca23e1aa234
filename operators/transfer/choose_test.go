package transfer

import (
	"errors"
	"testing"

	"github.com/epoq-broker/epoq/operators/director"
)

func TestChoose(t *testing.T) {
	instances := []director.Instance{
		{Group: "db", ID: "z", Index: 1, HasVM: true}, {Group: "db", ID: "a", Index: 2, HasVM: true},
		{Group: "down", ID: "d0"}, {Group: "down", ID: "d1", Index: 1, HasVM: true},
		{Group: "proxy", ID: "p", HasVM: true},
	}
	for machine, want := range map[string]string{
		"db/first": "z", "db/2": "a", "db/a": "a", "proxy": "p", "down/1": "d1",
		"db": "", "db/0": "", "db/p": "", "down/first": "", "other": "", "": "",
	} {
		chosen, err := choose(instances, machine)
		if chosen.ID != want || errors.Is(err, ErrNoMachine) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", machine, chosen.ID, err, want)
		}
	}
}
