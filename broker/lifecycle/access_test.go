package lifecycle

import (
	"testing"
)

func TestAccess(t *testing.T) {
	for _, c := range []struct {
		name                                           string
		state                                          State
		fetch, bind, unbind, fetchBinding, pollBinding string
	}{
		{"an absent instance has no bindings", Absent, "not found", "not found", "gone", "not found", "not found"},
		{"a new instance is hidden until it is created", Creating, "not found", "busy", "gone", "not found", "not found"},
		{"a failed create counts as absent", CreateFailed, "not found", "not found", "gone", "not found", "not found"},
		{"a ready instance allows everything", Ready, "", "", "", "", ""},
		{"during an update bindings can only be read", Updating, "busy", "busy", "busy", "", ""},
		{"during a delete bindings can only be read", Deleting, "busy", "busy", "busy", "", ""},
		{"a failed delete leaves the instance usable", DeleteFailed, "", "", "", "", ""},
		{"a deleted instance ends the wait for an unbind", Deleted, "not found", "not found", "gone", "not found", "gone"},
	} {
		t.Run(c.name, func(t *testing.T) {
			refused(t, Fetch(c.state), c.fetch, "")
			refused(t, Bind(c.state), c.bind, "")
			refused(t, Unbind(c.state), c.unbind, "")
			refused(t, FetchBinding(c.state), c.fetchBinding, "")
			refused(t, PollBinding(c.state), c.pollBinding, "")
		})
	}
}

func TestAnInstanceIsNotBoundBeforeItsUndeleteHasSucceeded(t *testing.T) {
	i := retained(retaining)
	i = withRecord(i, must(Undelete(i, retaining, start)).Record)
	refused(t, Bind(i.KnownState(start)), "busy", "")
	refused(t, Bind(succeeded(i).KnownState(start)), "", "")
}
