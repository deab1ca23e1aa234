package assess

import "github.com/epoq-broker/epoq/completion"

// A Kind is a kind of condition, as doctor and the metrics spell it.
type Kind string

// The kinds, which Topics explains. What stops a pipeline has the kind of its completion.Obstacle.
const (
	BrokenService   Kind = "service"
	EditedModel     Kind = "edited-model"
	BrokenModel     Kind = "broken-model"
	BrokenFile      Kind = "unreadable"
	NoTemplates     Kind = "no-templates"
	Orphan          Kind = "orphan"
	Disabled        Kind = "disabled"
	Superseded      Kind = "superseded"
	Stuck           Kind = "stuck"
	Approval        Kind = "approval"
	Platform        Kind = "platform"
	Restore         Kind = "restore"
	Clock           Kind = "clock"
	RetiredPlan     Kind = "retired-plan"
	Override        Kind = "override"
	FailedEdit      Kind = "failed-edit"
	RunFailed       Kind = "run-failed"
	RunOverdue      Kind = "run-overdue"
	HalfRestored    Kind = "half-restored"
	UnknownDirector Kind = "unknown-director"
	Unhealthy       Kind = "unhealthy"
	Disk            Kind = "disk"
	Certificate     Kind = "certificate"
	Unseen          Kind = "unseen"
	Unfinished      Kind = "unfinished"
	CloudFoundry    Kind = "cloud-foundry"
	Credentials     Kind = "credentials"
	Database        Kind = "database"
	Marker          Kind = "marker"
	Foreign         Kind = "foreign"
	PushRefused     Kind = "push"
)

// A Topic is a group of kinds, as the manual lists them.
type Topic struct {
	Title string
	// OnlyDoctor says that git does not show its kinds: they need a second look, or another server.
	OnlyDoctor bool
	Kinds      []Explanation
}

// An Explanation says what a kind means, and what usually fixes it. A Condition has the advice for one case.
type Explanation struct {
	Kind       Kind
	Means, Fix string
}

// Topics has every kind.
var Topics = []Topic{
	{Title: "Health and backups", Kinds: []Explanation{
		{Unhealthy, "A process is not running, an agent is silent, or a VM is gone", "Read `bosh logs`, and restart it. After an upgrade, `epoq rollback ID`"},
		{Disk, "A disk is 85% full, of bytes or of inodes", "Delete data, or grow the disk"},
		{Certificate, "A certificate ends within 30 days", "`credhub regenerate`, then `epoq redeploy ID`. After a new CA, apps need new bindings"},
		{Unseen, "No health check has seen the instance for three intervals", "See that Epoq runs, and reaches the director"},
		{RunFailed, "The latest backup, or an extension's errand, has failed", "Fix the cause, and run it again"},
		{RunOverdue, "None has succeeded within `max_age`", "See that a pipeline runs, and that the fleet fits the schedule"},
		{HalfRestored, "A restore has failed after it began to change the data", "`epoq backup restore ID --backup BACKUP`"},
	}},
	{Title: "What stops a deploy", Kinds: []Explanation{
		{Kind(completion.OtherDirector), "The director is not the one that deployed the instance", "Correct its URL. After a rebuild, `epoq redeploy ID --accept-director`"},
		{Kind(completion.MissingDeployment), "The director lacks the deployment", "`epoq redeploy ID --rebuild-missing`, then restore its data"},
		{Kind(completion.Drift), "Someone has changed the director's manifest, or their deploy has failed", "Make the model say the same, or `epoq redeploy ID --overwrite-drift`"},
		{Kind(completion.IgnoredInstances), "The change would not reach an ignored VM", "`bosh unignore`, and try again"},
		{Kind(completion.StoppedInstances), "The change would not reach a stopped VM", "`bosh start`, and try again"},
		{Kind(completion.DestructiveChange), "The change may lose data", "Remove the cause, or `epoq redeploy ID --force`"},
		{Kind(completion.StaleVariable), "The director would ignore a variable's new options", "Give it an `update_mode`, or `epoq redeploy ID --force`"},
		{Kind(completion.MissingScope), "Epoq's client lacks a permission", "Grant the scope that is named"},
		{UnknownDirector, "The instance's director is not in the configuration", "Put it back"},
	}},
	{Title: "Operations and services", Kinds: []Explanation{
		{Stuck, "An operation has timed out, a delete or an adoption has failed, or a deleted instance's deployment is overdue to go", "Follow `epoq show ID`"},
		{Approval, "A deleted instance's deployment waits for a person in COA", "Approve it there"},
		{Platform, "The platform may have another plan than the one that runs; or the instance has no owner, or its owner no login", "Run the `cf update-service` that is printed; or `epoq owner`"},
		{Clock, "Two clocks differ by more than two minutes", "Set them"},
		{BrokenService, "A service file is broken, or a plan does not render", "`epoq check`"},
		{EditedModel, "A frozen version was edited, so the edit reaches nobody", "Raise the version"},
		{FailedEdit, "An edit of a linked model has failed to deploy", "Fix the model, or revert it"},
		{Override, "An override is not deployed, cannot be applied, or has no instance", "Fix it, then `epoq redeploy ID`"},
		{RetiredPlan, "The plan has left the catalog, so no upgrade reaches the instance", "Have its tenant change the plan"},
	}},
	{Title: "The repositories", Kinds: []Explanation{
		{Restore, "A repository may have been restored", "Push the lost commits again"},
		{Superseded, "An epoq is deployed that the record never asked for", "Push the lost commits again, or `epoq redeploy ID` to go on from it"},
		{NoTemplates, "A deployment is enabled and has no templates. Under COA this stops every instance", "Put them back from git's history"},
		{Disabled, "An instance is not enabled, and nobody has asked to delete it", "Find out why, then `epoq redeploy ID`"},
		{Orphan, "A deployment has no record, or its instance is deleted", "Put its record back, or save its data and delete it"},
		{BrokenModel, "The frozen version that the instance runs is missing or broken", "Put it back from git's history"},
		{BrokenFile, "A record, a manifest or a report makes no sense", "Put it back from git's history. If its format is newer, upgrade Epoq"},
	}},
	{Title: "What only doctor finds", OnlyDoctor: true, Kinds: []Explanation{
		{Unfinished, "A record asks for a step that no broker has taken", "`epoq doctor --repair`, which is safe beside running brokers"},
		{PushRefused, "A repository would refuse a push", "Fix what the host says"},
		{Marker, "The director has another epoq than git", "Push the lost commits again, or `epoq redeploy ID`"},
		{Foreign, "The deployment with the instance's name is not its own, or is on another director", "Find out whose it is. Epoq leaves it alone"},
		{Credentials, "The deployed password cannot be told, or CredHub has lost a secret parameter", "`epoq redeploy ID`; or have the tenant send it again"},
		{Database, "A database cannot be read, or its users and children are not those in git", "Follow the finding. Epoq removes none, since a restore may be the cause"},
		{CloudFoundry, "A Cloud Controller cannot be read, or has another catalog, other instances or other versions than git", "Follow the finding"},
	}},
}

// Kinds returns those that git shows, with what a pipeline has met and reported.
func Kinds() (kinds []Kind) {
	for _, topic := range Topics {
		if topic.OnlyDoctor {
			continue
		}
		for _, explained := range topic.Kinds {
			kinds = append(kinds, explained.Kind)
		}
	}
	return kinds
}
