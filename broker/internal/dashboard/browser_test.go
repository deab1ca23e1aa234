package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/brokertest/browser"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestTheDashboardInABrowser(t *testing.T) {
	s := withBackup(t, shape{plainHTTP: true, tokenLength: 5000}, "orders")
	b := browser.Start(s.World)
	const markup = `<img src=x onerror=alert(1)></title><script>alert(1)</script>`
	long := markup + strings.Repeat("w", 150)
	s.create(s.paris, "i2", long, fmt.Sprintf(`{%q:%q}`, long, long))
	s.BackupID("i1")
	s.ReportRun("i1", completion.Succeeded)
	s.Release("1.1.0", "1.10")
	s.Edit(brokertest.ServiceFile, "version: 1.1.0", `version: 1.1.0, description: "MySQL 8.0.40, and a stemcell with this month's security fixes"`, "errand: dump", `errand: dump, schedule: "0 3 1 1 *"`)
	b.LiveIn("America/New_York")
	logIn := func(role, id string) {
		b.Open(s.url + "/dashboard/" + id)
		b.Sees("Simulated login")
		b.Eval(fmt.Sprintf(`document.querySelector("[value=%s]").click()`, role))
		b.Sees("Log out")
	}
	logOut := func() {
		b.Choose("do")
		b.Sees("You are logged out")
	}

	// By keyboard: a window in the reader's zone, which the form has guessed.
	logIn("developer", "i1")
	b.Inspect("first")
	day := s.Now().AddDate(0, 0, 3).Weekday().String() // the page gives no time for a window that is open
	b.TabTo("day")
	b.Press(day[:3] + kb.Tab + "03" + kb.Tab + kb.Tab + kb.Enter)
	b.Sees(day + "s at 03:00 (America/New_York), for 4 hours")
	s.Contains(b.Text(), ", 03:00 GMT-")
	_, err := s.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	s.Must(err)
	_, err = s.Broker.Rollouts.Pause(t.Context(), "db")
	s.Must(err)

	// A run ends with no reload, and what is being typed stays.
	b.Choose("Run backup now")
	b.Sees("pending")
	b.TabTo("zone")
	b.Press("Asia/Tok")
	s.ReportRun("i1", completion.Succeeded)
	b.Sees("Run backup now")
	s.Contains(b.Eval("document.activeElement.value"), "Asia/Tok")
	s.Contains(b.Eval(`performance.getEntriesByType("resource").filter(e => e.initiatorType != "fetch").length`), "0")
	b.Open(s.url + "/dashboard/i1")
	b.Inspect("developer")

	// With no script: a restore, and an upgrade.
	b.AllowScripts(false)
	b.Open(s.url + "/dashboard/i1")
	s.Contains(b.Text(), ", 03:00 E")
	b.Inspect("no-script")
	b.Choose("Restore…")
	b.Sees("List the backups")
	b.Inspect("restore")
	b.TabTo("body.backup_id")
	b.Press("b1" + kb.Tab + "order" + kb.Enter)
	b.Sees("not the instance's name")
	b.Inspect("restore-refused")
	b.TabTo("confirm")
	b.Press("orders" + kb.Enter)
	b.Sees("accepted")
	b.Inspect("restored")
	s.restores(1)
	b.Open(s.url + "/dashboard/i1")
	b.Choose("Upgrade now")
	b.Sees("updating")
	b.AllowScripts(true)

	// In the dark, a failure arrives by itself, and a page says when it can no longer be fetched.
	b.Prefer("dark")
	b.Open(s.url + "/dashboard/i1")
	b.Inspect("updating-dark")
	s.down.Store(new("/v3/"))
	b.Sees("Cloud Foundry is not answering. This page may be out of date")
	s.Contains(b.Eval(`getComputedStyle(document.getElementById("offline")).position`), "sticky")
	b.Inspect("offline-dark")
	s.down.Store(nil)
	s.Report("i1", completion.Failed, "an instance did not start. The service's operator has the details.")
	b.Open(s.url + "/dashboard/i1")
	b.Inspect("failed-dark")
	logOut()

	logIn("auditor", "i2")
	s.Contains(b.Eval(`document.querySelector("h1").textContent`), long)
	b.Inspect("auditor-dark")
	logOut()
	b.Prefer("light")
	logIn("stranger", "i1")
	b.Sees("No such instance")
	b.Inspect("stranger")
}
