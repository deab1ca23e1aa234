package work

import (
	"io/fs"
	"path"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A rendering is the digest of a linked instance's manifest, with the content
// ids of all that it was made from. It is never changed once it is stored.
type rendering struct {
	template ContentID            // the instance's template directory
	targets  map[string]ContentID // where its links lead
	digest   string

	// For a result whose report has no digest: the file, and the digest of that.
	result       ContentID
	resultDigest string
}

// A linkCheck finds, in one view, the linked instances whose manifest has changed.
type linkCheck struct {
	source *Source
	// until, unless zero, is when to stop rendering. What is left then counts as
	// unchanged, and sets unfinished.
	until      time.Time
	unfinished bool
	targets    map[string]ContentID // a fleet's links lead to the same few files
}

// Pending is Instance.Pending, or else the deploy that a linked instance needs for a changed model.
func (s *Source) Pending(i Instance) Goal {
	g, _ := (&linkCheck{source: s}).pending(i, s.Now())
	return g
}

// pending is Instance.Pending, with changed models.
func (c *linkCheck) pending(i Instance, now time.Time) (g Goal, redeploy bool) {
	g = i.Pending(now)
	// What COAB wrote has no epoq to deploy under, until its first change.
	if !g.IsZero() || i.Record.Desired.Linked == "" || i.Record.Desired.COAB != "" {
		return g, false
	}
	g = i.Asked(now)
	if g.Action != completion.Deploy || i.DesiresFailedChange() || !c.changed(i) {
		return Goal{}, false
	}
	return g, true
}

// changed reports whether an instance renders to something else than was last tried.
func (c *linkCheck) changed(i Instance) bool {
	epoq, report := i.Record.Desired.Epoq, i.Actual.Report
	tried, file := "", i.Paths.Manifest
	switch {
	case report.Epoq == epoq && report.Digest != "":
		tried = report.Digest
	case i.Actual.Failed == epoq:
		file = i.Paths.Failure
	case report.Says(epoq, completion.Failed):
		return false // nothing says what failed
	}

	var r rendering
	if stored, ok := c.source.renderings.Load(i.Record.InstanceID); ok {
		r = *stored.(*rendering)
	}
	if !c.current(r, i) {
		if !c.until.IsZero() && time.Now().After(c.until) {
			c.unfinished = true
			return false
		}
		r = c.render(i)
		c.remember(i, r)
	}
	if tried != "" {
		return r.digest != tried
	}
	if id := IDOf(i.Secrets, file); id != r.result {
		r.result, r.resultDigest = id, DigestOf(fs.ReadFile(i.Secrets, file))
		c.remember(i, r)
	}
	return r.digest != r.resultDigest
}

func (c *linkCheck) remember(i Instance, r rendering) {
	c.source.renderings.Store(i.Record.InstanceID, &r)
}

func (c *linkCheck) current(r rendering, i Instance) bool {
	for target, id := range r.targets {
		if c.idOf(i, target) != id {
			return false
		}
	}
	return r.digest != "" && r.template == IDOf(i.Templates, i.Paths.Template)
}

func (c *linkCheck) render(i Instance) rendering {
	r := rendering{template: IDOf(i.Templates, i.Paths.Template), targets: map[string]ContentID{}, digest: DigestOf(c.source.Render(i))}
	entries, _ := fs.ReadDir(i.Templates, i.Paths.Template) // rendering has met any error, and the digest has it
	for _, entry := range entries {
		if link, err := fs.ReadLink(i.Templates, i.Paths.Template+"/"+entry.Name()); err == nil {
			target := path.Join(i.Paths.Template, link)
			r.targets[target] = c.idOf(i, target)
		}
	}
	return r
}

func (c *linkCheck) idOf(i Instance, target string) ContentID {
	id, known := c.targets[target]
	if !known {
		if c.targets == nil {
			c.targets = map[string]ContentID{}
		}
		id = IDOf(i.Models, target)
		c.targets[target] = id
	}
	return id
}
