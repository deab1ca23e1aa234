package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func withQueuedDelete(origin record.Origin) Instance {
	i := inState(Updating)
	i.Record, _ = i.edit()
	lastOf(i.Record).Origin = origin
	return withRecord(i, must(Deprovision(i, v1, patch(Request{}), false, start)).Record)
}

func TestADeleteIsQueuedBehindEveryUpdateButThePlatformsOwn(t *testing.T) {
	for _, origin := range []record.Origin{record.ByDashboard, record.ByRollout, record.ByUpgrade, record.ByRedeploy, record.ByRollback, record.ByUndelete} {
		i := withQueuedDelete(origin)
		token := Token{record.Delete, i.Record.QueuedDelete.Epoq}
		equal(t, Deleting, i.KnownState(start))
		equal(t, false, i.Next(start) == StartDelete)

		i = arrived(i)
		equal(t, completion.InProgress, i.Poll(token, start).State)
		equal(t, StartDelete, i.Next(start))
		later := start.Add(time.Minute)
		started := StartQueuedDelete(i, v1, false, later).Record
		equal(t, token, TokenOf(started))
		equal(t, later.Add(v1.Timeout), started.Last().Deadline)
	}
}

func TestAQueuedDeleteThatARestoreBringsBackIsDropped(t *testing.T) {
	i := arrived(withQueuedDelete(record.ByRollout))
	token := Token{record.Delete, i.Record.QueuedDelete.Epoq}
	lost := i
	lost.Loss = &record.Loss{Kind: record.Update}
	for _, i := range []Instance{lost, superseded(i)} {
		i = withRecord(i, StartQueuedDelete(i, v1, false, start).Record)
		equal(t, record.Update, i.Record.Last().Kind)
		equal(t, completion.Failed, i.Poll(token, start).State)
	}
}
