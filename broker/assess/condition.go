package assess

import (
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
)

// A Kind is a kind of condition, as doctor and the metrics spell it.
type Kind string

// The kinds that git shows. What stops a pipeline has the kind of its completion.Obstacle.
const (
	BrokenService Kind = "service"
	EditedModel   Kind = "edited-model"
	BrokenModel   Kind = "broken-model"
	BrokenFile    Kind = "unreadable"
	NoTemplates   Kind = "no-templates"
	Orphan        Kind = "orphan"
	Disabled      Kind = "disabled"
	Superseded    Kind = "superseded"
	Stuck         Kind = "stuck"
	Approval      Kind = "approval"
	Platform      Kind = "platform"
	Restore       Kind = "restore"
	Clock         Kind = "clock"
	RetiredPlan   Kind = "retired-plan"
	Override      Kind = "override"
	FailedEdit    Kind = "failed-edit"
	RunFailed     Kind = "run-failed"
	RunOverdue    Kind = "run-overdue"
	HalfRestored  Kind = "half-restored"

	UnknownDirector Kind = "unknown-director"
	Unhealthy       Kind = "unhealthy"
	Disk            Kind = "disk"
	Certificate     Kind = "certificate"
	Unseen          Kind = "unseen"
)

// The kinds that only doctor finds, since they need a second look or another server.
const (
	Unfinished   Kind = "unfinished"
	CloudFoundry Kind = "cloud-foundry"
	Credentials  Kind = "credentials"
	Database     Kind = "database" // it cannot be read, or its users and children are not those in git
	Marker       Kind = "marker"   // the director has another epoq than git
	Foreign      Kind = "foreign"  // the director's deployment of that name is not the instance's
)

// Kinds returns those that git shows, with what a pipeline has met and reported.
func Kinds() []Kind {
	return []Kind{
		BrokenService, EditedModel, BrokenModel, BrokenFile, NoTemplates, Orphan, Disabled, Superseded,
		Stuck, Approval, Platform, Restore, Clock, RetiredPlan, Override, FailedEdit, RunFailed, RunOverdue, HalfRestored,
		UnknownDirector,
		Unhealthy, Disk, Certificate, Unseen,
		Kind(completion.OtherDirector), Kind(completion.MissingDeployment), Kind(completion.Drift), Kind(completion.IgnoredInstances),
		Kind(completion.StoppedInstances), Kind(completion.DestructiveChange), Kind(completion.StaleVariable), Kind(completion.MissingScope),
	}
}

// A Condition is something that is wrong with an instance. It quotes no parameter.
type Condition struct {
	Kind   Kind
	Detail string
	Advice
}

// String says what is wrong and what to do, with commands between backquotes.
func (c Condition) String() string { return sentences(c.Detail, c.Advice.String()) }

// Advice is what an operator can do.
type Advice struct {
	// ByHand is what no command of Epoq's does.
	ByHand string
	// Remedies are commands, each of which would be accepted now.
	Remedies []Remedy
	// Further is what comes after a remedy, or after another step by hand. Its commands are not for now.
	Further string
}

func (a Advice) String() string {
	texts := []string{a.ByHand}
	for _, remedy := range a.Remedies {
		texts = append(texts, remedy.String())
	}
	if slices.ContainsFunc(a.Remedies, Remedy.deploys) {
		texts = append(texts, "With --dry-run, a command only shows the differences.")
	}
	return sentences(append(texts, a.Further)...)
}

func advise(byHand string, remedies ...[]Remedy) Advice {
	return Advice{ByHand: byHand, Remedies: slices.Concat(remedies...)}
}

func byHandf(format string, args ...any) Advice { return Advice{ByHand: fmt.Sprintf(format, args...)} }

func sentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}
