package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// TestCuttingHistory runs the commands of docs/reference/git-hosts.md beside a running broker.
func TestCuttingHistory(t *testing.T) {
	d := newDatabases(t)
	d.update(`{"disk":100}`, `"succeeded"`)
	script := readPage(t, "docs/reference/git-hosts.md").code("sh")[0]
	d.backUp()

	for _, name := range []string{"templates", "secrets"} {
		remote, archive := name+".git", "cut-"+name+"/archive.git"
		// A health check may commit at any time. The cut is then refused, and begun again.
		d.follow(fmt.Sprintf("URL=$PWD/%s; for _ in 1 2 3 4 5; do rm -rf cut-%s; mkdir cut-%[2]s; (cd cut-%[2]s\n%s) && exit; done; exit 1", remote, name, script))
		old := strings.TrimSpace(d.git(archive, "rev-parse", "main"))
		history := strings.Fields(d.git(remote, "rev-list", "--reverse", "main"))
		if slices.Contains(history, old) {
			t.Fatalf("the %s still have their old history", name)
		}
		mustEqual(t, "files", d.git(archive, "rev-parse", "main^{tree}"), d.git(remote, "rev-parse", history[1]+"^{tree}"))
		d.git(remote, "gc", "--prune=now")
	}

	d.ask(http.StatusOK, http.MethodGet, "a")
	d.update(`{"disk":200}`, `"succeeded"`)
	d.create("b", "{}")
	d.backUp()
	if log := d.broker.printed(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "force-pushed") {
		t.Errorf("the cut raised an alarm:\n%s", log)
	}
	if files := d.files("templates"); strings.Contains(files, ".epoq/lost/") {
		t.Errorf("a loss was noted:\n%s", files)
	}
}
