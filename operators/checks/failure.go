package checks

import (
	"errors"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/operators/work"
)

// A Failure says why work failed, or must not start. The director's text can quote secrets,
// addresses and other deployments, so a Reason is composed and never copied from it.
type Failure struct {
	Reason        string // for the tenant
	Detail        string // for the operator, in the report and the log. It quotes no parameter
	Quoted        string // the part of Detail that is the director's text
	Output        string // an errand's, for the report alone
	Superseding   string // the director's manifest, when its epoq supersedes ours
	Obstacle      completion.Obstacle
	LosesData     bool // a deploy over the obstacle would be destructive as well
	ScriptsFailed bool // as in completion.Report
	// ForgottenTask says that the evidence is a task, which the director will prune.
	ForgottenTask bool
}

// Fails reports whether f is a failure, and not the zero value.
func (f Failure) Fails() bool { return f.Reason != "" }

// AskOperator ends a Reason about which the tenant can do nothing.
const AskOperator = " The service's operator has the details."

// Unrenderable is the failure of a manifest that cannot be rendered.
func Unrenderable(err error) Failure {
	f := Failure{Reason: "the service's manifest cannot be rendered." + AskOperator, Detail: err.Error()}
	if variable, ok := errors.AsType[*manifests.VariableError](err); ok && strings.HasPrefix(variable.Name, "parameters.") {
		f.Reason = "the service's manifest cannot be rendered: " + variable.Name + " " + variable.Problem + "."
	}
	return f
}

// Ignored is the failure of work that an ignored instance stops.
func Ignored(detail string) Failure {
	return Failure{Obstacle: completion.IgnoredInstances, Reason: "an operator has had one of the instance's machines ignored, so changes do not reach it." + AskOperator, Detail: detail}
}

// Stopped is the failure of work that a stopped instance stops.
func Stopped(detail string) Failure {
	return Failure{Obstacle: completion.StoppedInstances, Reason: "an operator has stopped one of the instance's machines." + AskOperator, Detail: detail}
}

// LacksScope is the failure of a request that the director's client may not make.
func LacksScope(err error) Failure {
	return Failure{
		Obstacle: completion.MissingScope,
		Reason:   "the service lacks a permission on the director." + AskOperator,
		Detail:   "The director refused to " + err.Error() + ". Give the client one of them.",
	}
}

// Condition returns a failure as one of an instance's conditions, with what can be done.
func (f Failure) Condition(account assess.Assessment) assess.Condition {
	if f.Obstacle == "" {
		return assess.Condition{Detail: f.Detail}
	}
	return account.Obstructed(assess.Obstruction{Obstacle: f.Obstacle, Detail: f.Detail, LosesData: f.LosesData})
}

// Explain returns a failure's detail for an operator, with what can be done.
func (c *Checker) Explain(i work.Instance, f Failure) string {
	account, err := c.Source.Assess(i, c.Deployer)
	if err != nil {
		return fmt.Sprintf("%s There is no advice, since the instance cannot be read: %v.", f.Detail, err)
	}
	return f.Condition(account).String()
}

// listed joins the first few of some items.
func listed[T any](items []T) string {
	const most = 20
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(texts, "; ")
}
