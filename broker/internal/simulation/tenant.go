package simulation

import (
	"fmt"
	"slices"
	"time"
)

// tenant is one person with the cf command, who does one thing at a time.
func (w *world) tenant(n int) {
	d, cf, browser := w.dice("tenant", int64(n)), &w.platform, w.newBrowser()
	var mine []*instance
	if w.has(adoptions) && n > 0 {
		mine = append(mine, w.inherit(n))
	}
	for w.sleep(d.between(time.Second, 30*time.Second)) && w.inTurmoil() {
		live := slices.DeleteFunc(slices.Clone(mine), func(in *instance) bool { return in.belief == forgotten })
		id := fmt.Sprintf("i%c%02d", 'a'+n, len(mine))
		hasRoomForChild := len(live) < 2 && len(w.childOfferings()) > 0
		switch in, roll := oneOf(d, live...), d.IntN(20); {
		case in == nil, roll < 2 && len(live) < 2, w.has(backedUp) && len(live) < 2 && d.chance(0.1):
			mine = append(mine, w.newInstance(id, database, nil, oneOf(d, "acme", "acme", "acme", "zeta")))
			w.create(d, mine[len(mine)-1])
		case in.belief == createFailed, roll < 4:
			w.deleteFamily(d, in)
		case in.offering == database && hasRoomForChild && d.chance(0.7):
			mine = append(mine, w.newInstance(id, oneOf(d, w.childOfferings()...), in, in.org))
			w.create(d, mine[len(mine)-1])
		case w.has(backedUp) && !in.hosted() && d.chance(0.55):
			cf.transfer(d, in)
		case w.has(dashboards) && !in.hosted() && d.chance(0.4):
			browser.visit(d, in)
		case roll < 7:
			cf.bind(in)
		case roll < 8 && !in.hosted():
			cf.dump(in)
		default:
			cf.update(in, w.chooseUpdate(d, in))
		}
	}
}

func (w *world) newInstance(id string, of offering, parent *instance, org string) *instance {
	in := &instance{id: id, offering: of, parent: parent, org: org, space: "space", deployment: "d_" + id, read: map[string]time.Duration{}}
	if of == standby {
		in.deployment = "s_" + id
	}
	if w.has(backedUp) {
		in.space = "space-of-" + org
	}
	w.instances = append(w.instances, in)
	return in
}

func (w *world) create(d dice, in *instance) {
	r := &request{verb: create, settings: map[string]string{
		"plan": "small", "name": w.unique("name"), "connections": w.unique(""), "password": w.unique(secretMark),
	}}
	if in.parent != nil {
		r.settings["plan"] = string(in.offering) + "-plan"
	}
	if !in.hosted() {
		r.disk, r.release, r.window = 10, releaseOf(w.platform.version), oneOf(d, always, always, oddMinutes)
	}
	if w.has(backedUp) {
		w.perhapsCopy(d, in, r)
	}
	in.nested.taken = w.hasNested(in) && d.chance(0.06)
	if d.chance(0.1) {
		w.platform.createAndDelete(in, r, d.between(0, 3*taskDuration))
	} else {
		w.platform.create(in, r)
	}
}

// deleteFamily deletes an instance. Some tenants remember its children, and delete those just before.
func (w *world) deleteFamily(d dice, in *instance) {
	if d.chance(0.6) {
		for _, child := range w.instancesWhere(func(child *instance) bool { return child.parent == in && child.belief != forgotten }) {
			w.platform.delete(child)
		}
	}
	w.platform.delete(in)
}

// unique returns a value that nobody has asked for before, so that a manifest shows whose request it follows.
func (w *world) unique(prefix string) string {
	w.values++
	return fmt.Sprint(prefix, 1000+w.values)
}

func (w *world) chooseUpdate(d dice, in *instance) *request {
	r, offered := &request{verb: update, settings: map[string]string{}}, releaseOf(w.platform.version)
	if last := in.lastAsked(is(update)); last != nil && last.outcome != succeeded && d.chance(0.3) {
		r.settings, r.disk, r.release = last.settings, last.disk, last.release // the same again
		return r
	}
	switch roll := d.IntN(10); {
	case in.hosted() && roll < 5:
		r.settings["password"] = w.unique(secretMark)
	case in.hosted():
		r.settings["connections"] = w.unique("")
	case in.plan == "small" && w.has(anotherCI) && d.chance(0.4): // which may report it as failed, and then as deployed
		r.settings["plan"], r.release = "large", offered
	case roll < 4 && w.platform.version != in.version:
		r.release = offered
	case roll < 2 && in.plan == "small":
		r.settings["plan"], r.release = "large", offered
	case roll < 5:
		r.disk = 10 + 10*d.IntN(len(in.requests)+2) // which may be less than it has
	case roll < 7:
		r.settings["name"] = w.unique("name")
	case roll < 9:
		r.settings["password"] = w.unique(secretMark)
	default:
		r.settings["connections"], r.window = w.unique(""), oneOf(d, always, oddMinutes)
	}
	return r
}
