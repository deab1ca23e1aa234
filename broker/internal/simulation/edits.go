package simulation

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// push is an operator's git push, until it works.
func (o *operator) push(subject string, edit func(tip fs.FS, change *gitstore.Change)) {
	for o.w.ctx.Err() == nil {
		err := o.run(func() error {
			_, err := o.templates.Update(o.alive, func(tip *gitstore.Snapshot) (gitstore.Change, error) {
				change := gitstore.Change{Message: subject}
				edit(tip, &change)
				return change, nil
			})
			return err
		})
		if err == nil {
			o.w.tell(nil, "the operator pushes %q", subject)
			return
		}
		o.w.sleep(10 * time.Second)
	}
}

// pushFiles pushes all of the operator's files, and so also brings back those that a restore has taken.
func (o *operator) pushFiles(subject string) {
	files := maps.Clone(o.files)
	o.push(subject, func(_ fs.FS, change *gitstore.Change) {
		for path, text := range files {
			change.Write(path, []byte(text), 0o644)
		}
	})
}

func (o *operator) commitRelease() {
	o.release++
	maps.Copy(o.files, o.w.serviceFiles(o.release, o.edition))
	if o.w.autoUpgrade {
		o.rollouts = append(o.rollouts, rolloutOrder{release: o.release})
	}
	o.pushFiles("Release " + versionOf(o.release))
}

// editModel reaches every linked instance at once.
func (o *operator) editModel() {
	o.edition++
	maps.Copy(o.files, o.w.serviceFiles(o.release, o.edition))
	o.w.counts["operator: edit of a linked model"]++
	o.pushFiles(fmt.Sprint("Edit the model to edition ", o.edition))
}

// chooseErrands asks for all those that protect data, and leaves out what `epoq check` refuses.
func (o *operator) chooseErrands() {
	var refusals []string
	for _, o.w.errands = range []errands{{true, true}, {preDelete: true}, {}} {
		copied := fstest.MapFS{}
		for path, text := range o.w.serviceFiles(1, 0) {
			copied[path] = &fstest.MapFile{Data: []byte(text)}
		}
		review, err := broker.Check(copied, templates.NewReader(root, nil), o.w.deployer())
		must(err)
		if refusals = review.Errors; len(refusals) == 0 {
			return
		}
	}
	panic(refusals[0])
}

// overriddenDisk is above all that tenants ask for.
const overriddenDisk = 500

func overridePath(in *instance) string { return "overrides/" + in.id + "/disk-operators.yml" }

func (o *operator) override(in *instance) {
	o.files[overridePath(in)] = fmt.Sprintf("- {type: replace, path: /instance_groups/name=db/persistent_disk, value: %d}\n", overriddenDisk)
	o.pushFiles("Override the disk of " + in.id)
	o.w.counts["operator: override"]++
	o.repair(in, redeploy, broker.RepairOptions{})
}

func recordPath(id string) string {
	shard := sha256.Sum256([]byte(id))
	return fmt.Sprintf(".epoq/instances/%x/%s.json", shard[:1], id)
}

// breakRecord leaves a conflict marker in a record, and later takes it out.
func (o *operator) breakRecord(d dice) {
	const marker = "<<<<<<< HEAD\n"
	in := oneOf(d, o.w.instancesWhere(func(in *instance) bool { return in.belief == created })...)
	if in == nil {
		return
	}
	path := recordPath(in.id)
	rewrite := func(start string) func(fs.FS, *gitstore.Change) {
		return func(tip fs.FS, change *gitstore.Change) {
			if text, err := fs.ReadFile(tip, path); err == nil {
				change.Write(path, append([]byte(start), bytes.TrimPrefix(text, []byte(marker))...), 0o644)
			}
		}
	}
	o.push("Break the record of "+in.id, rewrite(marker))
	o.w.sleep(o.w.lasting(d, 2*timeout))
	o.fix = func() { o.push("Fix the record of "+in.id, rewrite("")) }
	o.fix()
}
