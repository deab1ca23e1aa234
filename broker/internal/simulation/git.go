package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/gitstore/memgit"
)

func (w *world) startGit() {
	remote := func(host string) *memgit.Repository {
		r := &memgit.Repository{
			Received: func(data []byte) { w.judgeText(host, string(data)) },
			Moved: func(subject string) {
				w.lastCommit = w.now()
				if w.verbose {
					w.tell(nil, "    %s has %q", host, subject)
				}
				w.judgeEnabled()
			},
		}
		w.hosts[host] = r
		return r
	}
	w.templates, w.secrets = remote(templatesHost), remote(secretsHost)
}

// restore backs up one repository or both, and a while later puts the backup in its place.
func (w *world) restore(d dice) {
	which := oneOf(d, []string{templatesHost}, []string{secretsHost}, []string{templatesHost, secretsHost})
	backups, taken := map[*memgit.Repository]memgit.ID{}, w.now()
	for _, host := range which {
		r := w.hosts[host].(*memgit.Repository)
		backups[r] = r.Tip()
	}
	if !w.sleep(w.lasting(d, 2*time.Minute)) {
		return
	}
	w.tell(nil, "%s: restored as of %s", strings.Join(which, " and "), taken.Round(100*time.Millisecond))
	w.restoredTo, w.restoredAt = taken, w.now()
	unseen := d.chance(0.3) // no replica remembers what was there
	if unseen {
		w.counts["fault: a restore with no replica up"]++
		w.kill(w.replicas[:])
		defer w.boot(w.replicas[:])
	}
	unseen = unseen || !slices.ContainsFunc(w.replicas[:], func(r *replica) bool { return r.alive.Err() == nil }) // they have crashed anyway
	w.restoredUnseen = unseen
	for r, backup := range backups {
		lost := strings.Join(r.Differences(r.Tip(), backup), "\n")
		r.Restore(backup)
		for _, in := range w.instances {
			in.restored = in.restored || strings.Contains(lost, in.id)
			in.editRestored = in.editRestored || w.has(linkedModels) && strings.Contains(lost, root+"/db/template/")
			in.answerLost = in.answerLost || r == w.templates && in.asked(func(asked *request) bool { return w.losesAnswer(asked, unseen) })
			lostInBoth := in.restored && len(which) == 2
			in.erased = lostInBoth && (unseen || !w.templates.Has(recordPath(in.id)))
		}
		w.operator.rolloutRestored = w.operator.rolloutRestored || strings.Contains(lost, "/rollouts/")
	}
}

// losesAnswer reports whether the restore takes the answer to a change of plan and no operation with it. A 200 leaves
// nothing that a replica would miss. That a failure was told is missed only by a replica that had seen its note.
func (w *world) losesAnswer(r *request, unseen bool) bool {
	if r.verb != update || r.settings["plan"] == "" || r.ended < w.restoredTo {
		return false
	}
	if r.outcome == succeeded {
		return r.operation == ""
	}
	return r.outcome == failed && r.sent < w.restoredTo && unseen
}
