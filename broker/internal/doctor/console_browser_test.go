package doctor_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/brokertest/browser"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// An operator has a browser on a replica's console.
type operator struct {
	*brokertest.Replica
	browser.Tab
}

func (b operator) open(path string) {
	b.T.Helper()
	b.Open(strings.Replace(b.Address, "//", "//"+consoleLogin.Username+":"+consoleLogin.Password+"@", 1) + path)
}

// busyFleet makes a fleet with two failures, and a rollout that has upgraded
// some multiple of three instances. It returns one that is in flight.
func busyFleet(r *brokertest.Replica, upgraded int) (inFlight string) {
	addSample(r.World, 120)
	failed := sampleID(0)
	r.Bind(failed, sampleID(-1)).Is(http.StatusCreated)
	r.Patch(failed, brokertest.Plan("large"), brokertest.Parameters(`{"size":80}`)).Token()
	r.FailDeploy(failed)
	report, err := completion.Report{
		Epoq: r.Record(failed).Desired.Epoq, Action: completion.Deploy, State: completion.Failed, Reason: "instance db/2 did not start.",
		Task: 4182, Detail: "'db/2' is not running after update. Review logs for failed jobs: db",
	}.Encode()
	r.Must(err)
	r.Write(r.Secrets, r.Paths(failed).Report, string(report))
	r.Put(sampleID(-2), `"context":{"instance_name":"analytics","organization_name":"retail","space_name":"dev"}`).Token()
	r.Report(sampleID(-2), completion.Failed, "the errand smoke-tests exited with code 1.")

	_, err = r.Broker.Rollouts.Start(r.T.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 3, MaxFailures: 2}})
	r.Must(err)
	r.Run()
	for done := 0; ; done += 3 {
		var rollout broker.RolloutStatus
		r.Eventually("three more are in flight", func() bool {
			rollouts, err := r.Broker.Rollouts.List(r.T.Context())
			r.Must(err)
			rollout = rollouts[0]
			return rollout.Counts.Done == done && rollout.Counts.InFlight == 3
		})
		inFlight = rollout.InFlight[0].InstanceID
		if done >= upgraded {
			break
		}
		for _, step := range rollout.InFlight {
			r.Deploy(step.InstanceID)
		}
	}
	r.Report(inFlight, completion.InProgress, "updating instance db/0")
	r.Sync()
	return inFlight
}

// This drives the pages in headless Chromium. It is skipped with -short, and without chromium on the PATH
// unless CI=true. The tests named Advice read each piece of advice from a page and follow it, with no browser.
// To keep pictures of the pages, of which the manual shows overview.png:
//
//	go test ./broker/internal/doctor -run InABrowser -args -screenshots DIR
func TestTheConsoleInABrowser(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	b := operator{r, browser.Start(r.World)}
	upgraded := 0
	if *browser.Screenshots != "" {
		upgraded = 21
	}
	inFlight := busyFleet(r, upgraded)

	looks := func(suffix string, pages map[string]string) {
		for name, path := range pages {
			b.Sync()
			b.open(path)
			b.Inspect(name + suffix)
		}
	}
	looks("", map[string]string{"overview": "/ui/", "list": "/ui/instances?per_page=12", "instance": "/ui/instances/" + sampleID(0), "rollouts": "/ui/rollouts"})

	// From the overview to the reason for a failure, by keyboard alone.
	b.open("/ui/")
	b.TabTo("Skip to the content")
	b.Press(kb.Enter + kb.Tab)
	b.Contains(b.Eval("document.activeElement.textContent"), "2 Failed")
	b.Press(kb.Enter)
	b.Sees("2 found")
	b.TabTo("q")
	b.Press("orders" + kb.Enter)
	b.Sees("1 found")
	b.TabTo("orders-1")
	b.Press(kb.Enter)
	b.Sees("bosh task 4182")
	b.Eval(`addEventListener("copy", () => window.taken = String(getSelection()))`)
	b.Eval(`document.querySelector(".copy").focus()`)
	b.Press(kb.Enter)
	b.Sees("The command is copied")
	b.Contains(b.Eval("`[${window.taken}]`"), "[bosh task 4182]")

	// After Back, the form says what the results are of.
	b.open("/ui/instances?q=orders")
	b.TabTo("q")
	b.Press("audit" + kb.Enter)
	b.Sees("audit-1")
	b.Eval("history.back()")
	b.Sees("orders-2")
	b.Contains(b.Eval("`[${document.forms[0].q.value}]`"), "[orders]")

	// A rollout moves with no reload, and the focus stays where it was.
	b.open("/ui/rollouts")
	b.Sees(fmt.Sprint(upgraded, " of 60 done"))
	b.TabTo("Pause")
	r.Deploy(inFlight)
	r.Sync()
	b.Sees(fmt.Sprint(upgraded+1, " of 60 done"))
	b.Contains(b.Eval("document.activeElement.textContent"), "Pause")
	b.Press(kb.Enter)
	b.Sees("Resume")

	// A tenant's markup is text, and long words wrap, in the dark too.
	const markup = `<img src=x onerror=alert(1)></title><script>alert(1)</script>`
	r.Write(r.Templates, "overrides/hostile/all-vars.yml", "all: ((parameters))\n")
	r.Put("hostile", brokertest.Named(markup+`\u202e`+strings.Repeat("w", 150)), brokertest.Parameters(fmt.Sprintf(`{%q:%q}`, markup, markup+strings.Repeat("w", 150)))).Token()
	r.Report("hostile", completion.Failed, markup)
	_, err := r.Broker.Instances.Hold(t.Context(), sampleID(0), markup+strings.Repeat("w", 150), time.Time{})
	r.Must(err)
	r.Write(r.Templates, "overrides/"+sampleID(0)+"/"+strings.Repeat("w", 80)+"-vars.yml", "nodes: 5\n")
	r.Patch(sampleID(0), brokertest.Parameters(`{"size":90}`)).Token()
	report(r, sampleID(0), completion.Report{
		State: completion.Failed, Extent: completion.Unchanged, Obstacle: completion.Drift, Reason: "it was changed outside the service.", Detail: "Someone has changed the manifest: " + markup,
	})
	r.Sync()
	light := b.Eval("getComputedStyle(document.body).backgroundColor")
	b.Prefer("dark")
	looks("-dark", map[string]string{"overview": "/ui/", "list": "/ui/instances?state=failed&q=%22%3E%3Cimg", "failed": "/ui/instances?state=failed", "instance": "/ui/instances/hostile", "held": "/ui/instances/" + sampleID(0)})
	b.Lacks(b.Eval("getComputedStyle(document.body).backgroundColor"), light)
	b.open("/ui/instances/hostile")
	b.Contains(b.Eval(`document.querySelector("h1").textContent`), markup+"[U+202E]www")

	// A page that can no longer be fetched says so.
	r.Write(r.Templates, r.Paths("coab").Vars, "instance_id: coab\nservice_id: db-service\nplan_id: small\n")
	r.Write(r.Secrets, r.Paths("coab").Enable, "---\n")
	r.Sync()
	b.open("/ui/instances/coab")
	b.Sees("Made by")
	r.Remove(r.Secrets, r.Paths("coab").Dir)
	r.Remove(r.Templates, r.Paths("coab").Dir)
	r.Sync()
	b.Sees("This page is not being updated: the broker answers 404.")
}

func TestAPageSaysHowOldItIsInABrowser(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	b := operator{r, browser.Start(r.World)}
	// The page's clock is moved on, so that nothing waits for it.
	ages := func() {
		b.Eval(`(now => Date.now = () => now() + 600000)(Date.now)`)
		b.Eventually("the age has counted on", func() bool { return regexp.MustCompile(`Git as of 1\dm ago`).MatchString(b.Text()) })
	}

	b.open("/ui/instances")
	b.Sees("Service Unavailable")
	b.Inspect("unavailable")
	for _, id := range []string{"first", "second"} {
		r.Put(id, brokertest.Named(id)).Token()
		r.Report(id, completion.Failed, "it did not start.")
	}
	r.Sync()
	b.Sees("create failed")
	ages()
	b.Sees("This list does not update itself")

	b.open("/ui/")
	b.Eval(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	b.Sees("Updates wait while text is selected")
	ages()
	b.Inspect("held")
	b.open("/ui/")
	b.Choose("Pause")
	b.Sees("Updates are paused")
	ages()
	b.Press(kb.Enter)

	// The focused row leaves the page, and another takes its place.
	top := b.Eval(`document.querySelector(".rows a").textContent`)
	b.TabTo(top)
	r.Deploy(top)
	r.Sync()
	b.Eventually("the row is gone", func() bool { return !strings.Contains(b.Text(), top) })
	b.Contains(b.Focused(), "Needs attention")

	b.Eval(`window.fetch = () => Promise.reject(new TypeError())`)
	b.Sees("This page is not being updated: the broker does not answer.")
	ages()

	b.AllowScripts(false)
	b.open("/ui/")
	b.Contains(b.Text(), "Git as of "+r.Fleet.Confirmation().UTC().Format("2006-01-02 15:04"))
	b.Open(r.Address)
	b.Sees("This is a service broker")
	b.Inspect("start")
}
