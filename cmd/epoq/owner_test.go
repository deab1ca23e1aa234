package main

import "testing"

func TestOwnerNamesThePlatformOfWhatCOABLeft(t *testing.T) {
	w := newTakeover(t, "ready", "ready-2", "undeployed")
	w.edit("epoq.yml", "  platform:\n", "  platform:\n  - {name: paris, username: paris, password: another-password}\n")
	w.broker = w.serve() // the test's login is now the second platform's
	for _, method := range []string{"GET", "DELETE"} {
		w.contains(w.ask(503, method, "ready"), "epoq owner ready --platform default")
	}
	w.contains(w.epoq(1, "doctor"), "c_ready: platform: It has no owner, so only the platform paris")

	w.contains(w.epoq(2, "owner", "--platform", "default"), "either instance IDs or --all")
	w.contains(w.epoq(1, "owner", "ready", "--platform", "tokyo"), "[default, paris]")
	w.contains(w.epoq(1, "owner", "ready", "absent", "--platform", "default"), `none is named "absent"`)
	w.ask(503, "GET", "ready")

	w.contains(w.epoq(0, "owner", "ready", "undeployed", "--platform", "default"), "ready belongs to default.")
	w.ask(200, "GET", "ready")
	w.ask(202, "DELETE", "undeployed")
	mustEqual(t, "the rest", "ready-2 belongs to paris.\n", w.epoq(0, "owner", "--all", "--platform", "paris"))
	w.ask(404, "GET", "ready-2")
	w.contains(w.epoq(1, "owner", "ready-2", "--platform", "default"), "--force")
	w.contains(w.epoq(0, "owner", "ready-2", "--platform", "default", "--force", "--json"), `"was": "paris"`)
	w.ask(200, "GET", "ready-2")
}
