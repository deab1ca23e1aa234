package assess

import (
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func (a Assessment) adoptionFailed() bool {
	return a.seen.Adopting(a.now) && a.Phase == lifecycle.UpdateFailed && a.Latest.Cause != completion.Superseded
}

// adoptAgain is no Remedy, since only the director can tell whether the command would be accepted.
func (a Assessment) adoptAgain() Advice {
	var cause string
	if report := a.report(); report.Says(a.last().Epoq, completion.Failed) {
		cause = a.seen.Record.Redact(strings.Join(strings.Fields(report.Detail), " "))
	}
	return advise(sentences(cause, fmt.Sprintf("Remove the cause, and run `%s`.", AdoptCommand(a.seen.Record))))
}

// AdoptCommand returns the command line that adopts a record's deployment again.
func AdoptCommand(rec *record.Record) string {
	command := fmt.Sprintf("epoq adopt --service %s %s", rec.Service, rec.Deployment)
	if !rec.FromOnDemandBroker() {
		command += " --id=" + rec.InstanceID
	}
	return command
}
