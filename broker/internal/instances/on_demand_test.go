package instances_test

import (
	"context"
	"net/http"
	"net/url"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestADirectorThatHangsHoldsUpNoPollOfTheOnDemandBrokersOnAnother(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(twoDirectors, func(o *broker.Options) {
		for _, d := range o.Directors {
			d.TaskStates = func(ctx context.Context, _ string, _ int, _ string) ([]completion.State, error) {
				return []completion.State{completion.Succeeded}, ctx.Err()
			}
		}
		o.Director("north").Has = func(ctx context.Context, _ string) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		}
		o.Director("south").Has = func(context.Context, string) (bool, error) { return true, nil }
	})
	r.PollNow("theirs", url.QueryEscape(`{"BoshTaskID":1,"OperationType":"update"}`)).Is(http.StatusOK, `"succeeded"`)
}
