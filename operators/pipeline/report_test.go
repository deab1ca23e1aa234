package pipeline

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates"
)

// An outsideCI uses the pipeline as another CI does: with no director.
type outsideCI struct {
	*site
	source   *work.Source
	commands *ci.Commands
}

func newOutsideCI(t *testing.T) outsideCI {
	s := newSite(t)
	source := s.worker().source
	return outsideCI{s, source, ci.New(&checks.Checker{Source: source})}
}

func (c outsideCI) render(id string) []byte {
	c.Helper()
	manifest, err := c.commands.Render(c.Context(), id)
	c.must(err)
	return manifest
}

func (c outsideCI) pending() []ci.Work {
	c.Helper()
	pending, err := c.commands.Pending(c.Context())
	c.must(err)
	return pending
}

// reports checks that an outcome makes one commit, however often it is reported.
func (c outsideCI) reports(epoq completion.Epoq, outcome ci.Outcome) {
	c.Helper()
	before := len(c.history())
	for range 2 {
		c.must(c.commands.Report(c.Context(), "a", epoq, outcome))
	}
	c.equal("commits", len(c.history()), before+1)
}

func (c outsideCI) refuses(epoq completion.Epoq, outcome ci.Outcome, why string) {
	c.Helper()
	before := len(c.history())
	c.contains("error", c.commands.Report(c.Context(), "a", epoq, outcome), why)
	c.equal("commits", len(c.history()), before)
}

func TestAnotherCIDrivesAnInstance(t *testing.T) {
	c := newOutsideCI(t)
	created := c.create("a", withErrands)
	listed, err := json.Marshal(c.pending())
	c.must(err)
	c.equal("work", string(listed), fmt.Sprintf(`[{"instance_id":"a","deployment_name":"r_a","action":"deploy","epoq":%q,"errands":["smoke","warm"],"claimed":false,"must_exist":false}]`, created))
	first := c.render("a")
	c.reports(created, ci.Outcome{Failed: "no\nroom"})
	c.equal("failure", []any{c.secret(c.reader.Paths("r_a").Failure), c.actual("a").Report.Reason}, []any{string(first), "no room"})
	c.equal("work", c.pending(), []ci.Work{})

	c.reports(created, ci.Outcome{Manifest: []byte("\uFEFF" + strings.ReplaceAll(string(first), "\n", "\r\n"))})
	c.equal("success", []any{c.secret(c.reader.Paths("r_a").Manifest), c.actual("a").HasFailure}, []any{string(first), false})
	c.refuses(created, ci.Outcome{Failed: "late"}, "already succeeded")

	deleted := c.delete("a")
	c.equal("work", c.pending(), []ci.Work{{InstanceID: "a", Deployment: "r_a", Action: completion.Delete, Epoq: deleted, Errands: []string{"backup"}, MustExist: true}})
	_, err = c.commands.Render(t.Context(), "a")
	c.contains("error", err, "a delete has removed them")
	c.reports(deleted, ci.Outcome{Deleted: true})
	c.equal("gone", []any{c.actual("a").Present(), c.pending()}, []any{false, []ci.Work{}})
	c.refuses(deleted, ci.Outcome{Failed: "late"}, "already succeeded")

	c.amend("a", buried)
	c.write(c.secrets, c.reader.Paths("r_a").Report, "")
	c.refuses(created, ci.Outcome{Manifest: first}, "late")
	c.must(c.commands.Report(t.Context(), "a", deleted, ci.Outcome{Deleted: true}))
	c.equal("pruned report", c.actual("a").Report, completion.Report{})
}

func TestReportRefusesWhatDoesNotFit(t *testing.T) {
	c := newOutsideCI(t)
	c.create("b")
	older := c.create("a")
	olderManifest := c.render("a")
	newer := c.update("a")
	manifest := c.render("a")
	unknown, err := completion.ParseEpoq("7.1")
	c.must(err)

	c.refuses(newer, ci.Outcome{}, "exactly one")
	c.refuses(newer, ci.Outcome{Failed: "x", Deleted: true}, "exactly one")
	c.refuses(unknown, ci.Outcome{Failed: "x"}, "no such epoq")
	c.refuses(newer, ci.Outcome{Manifest: c.render("b")}, "another deployment")
	c.refuses(newer, ci.Outcome{Manifest: olderManifest}, "is wanted")
	c.refuses(newer, ci.Outcome{Manifest: []byte(strings.Replace(string(manifest), "instance_id: a", "instance_id: b", 1))}, "not this instance's")
	c.refuses(newer, ci.Outcome{Deleted: true}, "not a delete")
	c.contains("error", c.commands.Report(t.Context(), "../x", newer, ci.Outcome{Deleted: true}), "no instance")

	c.reports(older, ci.Outcome{Manifest: olderManifest})
	c.reports(newer, ci.Outcome{Failed: "x"})
	c.refuses(older, ci.Outcome{Failed: "x"}, "late")
	c.refuses(newer, ci.Outcome{Manifest: manifest, Unchanged: true}, "only a report of failure")
	c.refuses(newer, ci.Outcome{Failed: "x", Applied: c.render("b")}, "not this instance's")
	c.refuses(newer, ci.Outcome{Failed: "x", Applied: manifest, Unchanged: true}, "it has changed something")
	c.reports(newer, ci.Outcome{Failed: "x", Applied: manifest})
	c.refuses(older, ci.Outcome{Manifest: olderManifest}, "late")

	replaced := c.delete("a", overdue)
	kept := c.delete("a", retained)
	c.refuses(replaced, ci.Outcome{Deleted: true}, "does not ask")
	c.refuses(kept, ci.Outcome{Deleted: true}, "does not ask")
	c.refuses(kept, ci.Outcome{Manifest: manifest}, "not a deploy")
	c.reports(c.delete("a", overdue), ci.Outcome{Deleted: true})
}

func TestLinkedInstanceUnderAnotherCI(t *testing.T) {
	c := newOutsideCI(t)
	epoq := c.create("a", linked, withParameters(map[string]any{"n": "1,000"}))
	var data any
	c.must(yamlv2.Unmarshal(c.render("a"), &data))
	rewritten, err := yamlv2.Marshal(data) // as the bosh CLI does
	c.must(err)
	c.lacks("rewritten manifest", string(rewritten), `"1,000"`, `'1,000'`)
	c.reports(epoq, ci.Outcome{Manifest: rewritten})
	c.equal("work", len(c.pending()), 0)

	c.write(c.secrets, c.reader.Paths("r_a").Report, "") // a CI that commits only manifests
	c.equal("work", len(c.pending()), 0)
	c.write(c.templates, modelPath, model+"tags: {v: two}\n")
	c.equal("work", len(c.pending()), 1)
	c.reports(epoq, ci.Outcome{Failed: "x"})
	c.equal("work", len(c.pending()), 0)
}

func TestModelsOnAnotherBranch(t *testing.T) {
	c := newOutsideCI(t)
	c.create("a", linked)
	options := gitstore.Options{URL: c.urls.Templates, Branch: "models", StartFrom: "main"}
	claimedElsewhere, err := gitstore.New(options)
	c.must(err)
	c.source.Stores.Models, err = gitstore.New(options)
	c.must(err)
	c.lacks("manifest", string(c.render("a")), "v: two")
	c.write(claimedElsewhere, modelPath, model+"tags: {v: two}\n")
	c.contains("manifest", string(c.render("a")), "v: two")
}

func TestOnlyOurServicesAreWorkedOn(t *testing.T) {
	c := newOutsideCI(t)
	epoq := c.create("a")
	c.source.Reader = templates.NewReader(root, []string{"other"})
	c.equal("work", c.pending(), []ci.Work{})
	c.refuses(epoq, ci.Outcome{Failed: "x"}, "no instance")
}
