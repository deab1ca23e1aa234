package cloudfoundry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Comparison is how the Cloud Controllers differ from git.
type Comparison struct {
	Findings []assess.Finding
	// Compared names the platforms that were read to the end. Any other has a finding.
	Compared []string
	// Unplaced counts the instances with no platform that none of those has, while some platform was not compared.
	Unplaced int
}

// A report is what one Cloud Controller has said.
type report struct {
	Platform
	registration
	instances map[string]cloudcontroller.Instance
	guard     noticeGuard
}

// A comparer judges reports by two readings of git, one from before them and one from after.
type comparer struct {
	Comparison
	view          fleet.View
	before, after map[string]lifecycle.Instance
	unreadable    map[string]bool
	// temporary says that a running broker would soon fix one of the findings.
	temporary bool
}

// Compare reads git and each Cloud Controller afresh, and changes nothing. It leaves
// out the instances that either side is working on, or that changed in git meanwhile.
// What a running broker fixes counts only if none has within patience.
func (all Platforms) Compare(ctx context.Context, f *fleet.Fleet, patience time.Duration) (Comparison, error) {
	if len(all) == 0 {
		return Comparison{}, nil
	}
	for until := time.Now().Add(patience); ; {
		c := comparer{unreadable: map[string]bool{}}
		if err := c.compare(ctx, all, f); err != nil {
			return Comparison{}, err
		}
		if !c.temporary || !time.Now().Before(until) || !background.Sleep(ctx, spacing) {
			return c.Comparison, nil
		}
	}
}

func (c *comparer) compare(ctx context.Context, all Platforms, f *fleet.Fleet) (err error) {
	if c.before, err = c.readGit(ctx, f); err != nil {
		return err
	}
	var reports []report
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if r, err := all[name].report(ctx, c.before); err != nil {
			c.add(nil, "", assess.CloudFoundry, "The Cloud Controller of %s was not compared: %v", name, err)
		} else {
			reports, c.Compared = append(reports, r), append(c.Compared, name)
		}
	}
	if c.after, err = c.readGit(ctx, f); err != nil {
		return err
	}
	for _, r := range reports {
		c.compareCatalog(r)
		for _, id := range slices.Sorted(maps.Keys(r.instances)) {
			if i, steady := c.steady(id); steady && !r.instances[id].Busy() {
				c.compareInstance(ctx, r, r.instances[id], i)
			}
		}
	}
	complete := len(f.Platforms) > 0 && !slices.ContainsFunc(f.Platforms, func(name string) bool { return !slices.Contains(c.Compared, name) })
	for _, id := range slices.Sorted(maps.Keys(c.after)) {
		if i, steady := c.steady(id); steady && i.State(c.view.Now) != lifecycle.Deleted && !i.Record.Drill {
			c.findMissing(reports, i.Record, complete)
			c.findContested(reports, i.Record)
		}
	}
	return nil
}

func (c *comparer) readGit(ctx context.Context, f *fleet.Fleet) (_ map[string]lifecycle.Instance, err error) {
	if c.view, err = f.Fresh(ctx); err != nil {
		return nil, err
	}
	list, err := c.view.List()
	for _, u := range list.Unreadable {
		c.unreadable[u.InstanceID] = true
	}
	instances := map[string]lifecycle.Instance{}
	for _, i := range list.Instances {
		id := i.Record.InstanceID
		if i, err := c.view.InstanceWithValues(id); err != nil {
			c.unreadable[id] = true
		} else {
			instances[id] = i
		}
	}
	return instances, err
}

// report lists the broker's instances, and asks by name for those in git that the list lacks.
func (p Platform) report(ctx context.Context, inGit map[string]lifecycle.Instance) (r report, err error) {
	r.Platform, r.guard = p, p.newNoticeGuard(nil)
	if r.registration, err = p.registration(ctx); err != nil {
		return r, err
	}
	if r.instances, err = p.Client.InstancesOf(ctx, slices.Sorted(maps.Keys(r.plans))); err != nil {
		return r, err
	}
	var unlisted []string
	for id, i := range inGit {
		if _, listed := r.instances[id]; !listed && i.Record.OpenTo(p.Name) && i.Record.Deletion.Gone.IsZero() {
			unlisted = append(unlisted, id)
		}
	}
	more, err := p.Client.Instances(ctx, unlisted)
	maps.Copy(r.instances, more)
	return r, err
}

// steady returns an instance, which may be absent, if it was the same and at rest in both readings.
// One that cannot be read is among git's own findings.
func (c *comparer) steady(id string) (_ lifecycle.Instance, ok bool) {
	before, after, now := c.before[id], c.after[id], c.view.Now
	state := after.State(now)
	busy := state == lifecycle.Creating || state == lifecycle.Updating || state == lifecycle.Deleting
	if c.unreadable[id] || before.State(now) != state || busy {
		return after, false
	}
	return after, after.Record == nil || before.Record.Last().Epoq == after.Record.Last().Epoq
}

func (c *comparer) add(rec *record.Record, id string, kind assess.Kind, format string, args ...any) {
	condition := assess.Condition{Kind: kind, Detail: fmt.Sprintf(format, args...)}
	c.Findings = append(c.Findings, assess.Finding{Deployment: cmp.Or(rec, &record.Record{}).Deployment, InstanceID: id, Condition: condition})
}

func (c *comparer) compareCatalog(r report) {
	served, err := c.view.Offerings(r.Name)
	if err != nil {
		c.add(nil, "", assess.CloudFoundry, "The catalog of %s was not compared: %v", r.Name, lifecycle.Explain(err))
	} else if found := differences(served, r.offerings); len(found) > 0 {
		c.temporary = true
		c.add(nil, "", assess.CloudFoundry, "The Cloud Controller of %s has an old catalog: %s. A broker that was started with this client has it read again, and logs why if that fails. `epoq check` names what it would refuse. Or run `epoq register %[1]s`.", r.Name, summary(found))
	}
}

// compareInstance judges an instance that a Cloud Controller has.
func (c *comparer) compareInstance(ctx context.Context, r report, known cloudcontroller.Instance, i lifecycle.Instance) {
	add := func(format string, args ...any) {
		c.add(i.Record, known.GUID, assess.CloudFoundry, "The Cloud Controller of %s has it, as %q, %s", r.Name, known.Name, fmt.Sprintf(format, args...))
	}
	plan, ours := r.plans[known.PlanGUID()]
	now := c.view.Now
	state := i.State(now)
	doesNotRun := state == lifecycle.Absent || state == lifecycle.Deleted || state == lifecycle.CreateFailed
	if known.Failed("create") && doesNotRun {
		return // both sides agree
	}
	switch {
	case state == lifecycle.Absent:
		add("and git has no record of it. If another broker has made it, run `epoq adopt`. If the templates repository was restored, restore the record. If the director has no deployment for it either, run `cf purge-service-instance`.")
	case !i.Record.OpenTo(r.Name):
		add("but it belongs to the platform %s. Check that cloud_foundry.%s.api is the right one, and that its registration has that platform's login.", i.Record.Owner, r.Name)
	case !ours:
		add("under another broker than %s. Check broker_name.", r.BrokerName)
	case state == lifecycle.Deleted && now.Before(i.Record.Deletion.RetainUntil):
		add("but it is deleted. Have its tenant run `cf delete-service`, or bring it back with `epoq undelete %s`.", known.GUID)
	case state == lifecycle.Deleted:
		add("but it is deleted. Have its tenant run `cf delete-service`.")
	case known.Failed("create"):
		add("and believes that creating it failed, though it runs. Nobody can bind it there, so have its tenant delete it.")
	case state == lifecycle.CreateFailed:
		add("and believes that it was created, though that failed. See `epoq show %s`.", known.GUID)
	default:
		c.compareValues(ctx, r, known, plan, i)
	}
}

// compareValues compares the plan and the version of an instance that both sides have.
func (c *comparer) compareValues(ctx context.Context, r report, known cloudcontroller.Instance, plan cloudcontroller.Plan, i lifecycle.Instance) {
	current, name := i.Running(c.view.Now), r.Name
	if current.PlanID != "" && current.PlanID != plan.Catalog.ID { // COAB's oldest files have none
		runs := c.view.ServiceOf(i.Record).PlanName(current.PlanID)
		c.add(i.Record, known.GUID, assess.Platform, "It runs on the plan %s, and the Cloud Controller of %s has it, as %q, on %s. Have its tenant run `cf update-service NAME -p %[1]s`.", runs, name, known.Name, plan.Name)
		return
	}
	if known.MaintenanceInfo.Version == current.Version {
		return
	}
	advice := fmt.Sprintf("It can be told only of the version that its plan offers, and only once that has deployed: `epoq show %s` says what stands in the way of `epoq upgrade %[1]s`.", known.GUID)
	if runs, ok := settled(i, c.view.Now); ok && r.needsNotice(known, runs) {
		advice = c.adviseOnNotice(ctx, r, known, plan)
	} else if record.CompareVersions(current.Version, plan.MaintenanceInfo.Version) > 0 {
		advice = "It can be told once its catalog offers that version."
	}
	c.add(i.Record, known.GUID, assess.CloudFoundry, "It has %s, and the Cloud Controller of %s has it, as %q, at %s. %s", versionName(current.Version), name, known.Name, versionName(known.MaintenanceInfo.Version), advice)
}

// adviseOnNotice says what becomes of an upgrade that Cloud Controller has yet to hear of.
func (c *comparer) adviseOnNotice(ctx context.Context, r report, known cloudcontroller.Instance, plan cloudcontroller.Plan) string {
	harm, err := r.guard.harm(ctx, known, plan)
	if err != nil {
		return fmt.Sprintf("It cannot be told until this is fixed: %v", err)
	}
	if harm != "" {
		return harm
	}
	c.temporary = true
	return "A running broker tells it so, and logs why if that fails."
}

// findContested names an instance with no owner that several Cloud Controllers have.
func (c *comparer) findContested(reports []report, rec *record.Record) {
	var claimants []string
	for _, r := range reports {
		if _, ours := r.plans[r.instances[rec.InstanceID].PlanGUID()]; ours {
			claimants = append(claimants, r.Name)
		}
	}
	if rec.Owner == "" && len(claimants) > 1 {
		c.add(rec, rec.InstanceID, assess.Platform, "It has no owner, and the Cloud Controllers of %s have it. Only %s can use it until you run `epoq owner %s --platform NAME`.",
			strings.Join(claimants, " and "), c.view.ServedTo(rec), rec.InstanceID)
	}
}

// findMissing judges whether an instance in git is in no Cloud Controller that should have it.
// complete says that every platform with a login has a report.
func (c *comparer) findMissing(reports []report, rec *record.Record, complete bool) {
	advice := "It may have been purged there, or undeleted here. Nobody can bind or delete it through Cloud Foundry. If nobody needs its data, run `epoq delete " + rec.InstanceID + "`."
	asked := false
	for _, r := range reports {
		if !rec.OpenTo(r.Name) {
			continue
		}
		if _, known := r.instances[rec.InstanceID]; known {
			return
		}
		asked = true
	}
	switch {
	case !asked, rec.Platform != "" && rec.Platform != "cloudfoundry": // logins of one name may serve a Kubernetes too
	case rec.Owner != "":
		c.add(rec, rec.InstanceID, assess.CloudFoundry, "The Cloud Controller of %s does not have it. %s", rec.Owner, advice)
	case complete:
		c.add(rec, rec.InstanceID, assess.CloudFoundry, "It has no platform on record, and no Cloud Controller has it. %s", advice)
	default:
		c.Unplaced++
	}
}
