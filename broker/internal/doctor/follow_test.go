package doctor_test

import (
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// A follower is an operator who does what the console says.
type follower struct{ *brokertest.Replica }

func newFollower(t *testing.T, configure ...func(*broker.Options)) follower {
	return follower{brokertest.NewWorld(t).Idle(append(configure, withConsole)...)}
}

const firstPage = "/ui/instances/i1"

var (
	codeSpans = strings.NewReplacer("<code>", "`", "</code>", "`")
	tags      = regexp.MustCompile(`<[^>]*>`)
)

// ago acts in the past, since the console goes by the time at which git answered.
func (f follower) ago(d time.Duration, act func()) {
	f.Pass(-d)
	defer f.Pass(d)
	act()
}

// reads returns the text of a page, with commands between backquotes, and checks that it has each of parts.
func (f follower) reads(path string, parts ...string) string {
	f.T.Helper()
	f.Sync()
	text := html.UnescapeString(tags.ReplaceAllString(codeSpans.Replace(visit(f.Replica, path).Is(http.StatusOK).Text), ""))
	f.Contains(text, parts...)
	return text
}

// follows runs a command, which a page must name exactly.
func (f follower) follows(path, command string) {
	f.T.Helper()
	f.reads(path, "`"+command+"`")
	f.Must(f.run(strings.Fields(command)))
}

// run does what the command does. The tests of cmd/epoq follow advice through the program itself.
func (f follower) run(words []string) (err error) {
	ctx, b := f.T.Context(), f.Broker
	has := func(flag string) bool { return slices.Contains(words, flag) }
	options := broker.RepairOptions{
		Force: has("--force"), Allow: record.Allowances{Drift: has("--overwrite-drift"), Missing: has("--rebuild-missing"), OtherDirector: has("--accept-director")},
	}
	switch words[1] {
	case "redeploy":
		_, err = b.Instances.Redeploy(ctx, words[2], options)
	case "rollback":
		_, err = b.Instances.Rollback(ctx, words[2], options)
	case "upgrade":
		_, err = b.Instances.Upgrade(ctx, words[2], options)
	case "undelete":
		_, err = b.Instances.Undelete(ctx, words[2], broker.RepairOptions{})
	case "delete":
		var plan broker.Deletion
		if plan, err = b.Instances.PlanDelete(ctx, words[2], lifecycle.Skips{}); err == nil {
			_, err = b.Instances.Delete(ctx, plan)
		}
	case "register":
		_, err = b.Register(ctx, words[2], f.Address, false)
	case "unhold":
		_, err = b.Instances.Unhold(ctx, words[2])
	case "show":
		_, err = b.Doctor.Show(ctx, words[2])
	case "backup":
		if words[2] == "run" {
			_, err = b.Runs.BackUp(ctx, words[3])
			break
		}
		var plan broker.RestorePlan
		if plan, err = b.Runs.PlanRestore(ctx, words[3], words[5]); err == nil {
			_, err = b.Runs.Restore(ctx, plan, has("--skip-backup"))
		}
	case "action":
		_, err = b.StartRun(ctx, words[3], words[4])
	case "rollout":
		_, err = b.Rollouts.Resume(ctx, words[4], broker.RolloutResumption{SkipFailed: slices.Contains(words, "--skip-failed")})
	default:
		f.T.Fatalf("%q is no command that a follower knows", words)
	}
	return err
}

// isDone checks that nothing is failed or under way, and that the console has no finding.
func (f follower) isDone() {
	f.T.Helper()
	finishesAll(f.Replica)
	f.Sync()
	visit(f.Replica, "/api/v1/overview").Is(http.StatusOK, `"failed":0,"in_progress":0,"ready"`, `"findings":[]`)
	f.reads("/ui/", "Nothing has failed, and nothing is stuck")
}

// deploys plays the pipeline on i1, which must leave nothing to do.
func (f follower) deploys() {
	f.T.Helper()
	f.reads(firstPage, "Waiting for the pipeline")
	f.Deploy("i1")
	f.isDone()
}
