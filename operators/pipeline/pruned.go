package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
)

// The director prunes its oldest tasks, and with them the only record of a deploy by hand that
// failed. So a report notes the disks that the pipeline's last deploy left: such a deploy can only
// cost data by way of disks that it has added or replaced.

// disksInDoubt is noted in their place once such a deploy has been seen, so that it outlasts its task.
// It also stands for disks that could not be listed.
const disksInDoubt = "unknown"

// disksOf returns a digest of the machines' disks. It leaves out an errand's, which come with its runs.
func disksOf(manifest []byte, machines []director.Instance) string {
	type group struct{ Name, Lifecycle string }
	var read struct {
		Groups []group `yaml:"instance_groups"`
	}
	if yamlv2.Unmarshal(manifest, &read) != nil {
		return disksInDoubt
	}
	var disks []string
	for _, machine := range machines {
		if !slices.Contains(read.Groups, group{machine.Group, "errand"}) {
			disks = append(disks, machine.Disks...)
		}
	}
	slices.Sort(disks)
	sum := sha256.Sum256([]byte(strings.Join(disks, "\n")))
	return fmt.Sprintf("%x", sum[:16])
}

// noteDisksAfterFailure notes what a deploy that has failed may have changed. Its result does not wait for a second try.
func (j *job) noteDisksAfterFailure(ctx context.Context, manifest []byte, failed director.Progress) {
	if !failed.Changing {
		return
	}
	machines, err := j.p.machines(ctx, j.deployment)
	if err != nil {
		j.disks = disksInDoubt
		j.log.Warn("the disks that a failed deploy has left are not known", "task", failed.ID, "error", err)
		return
	}
	j.disks = disksOf(manifest, machines)
}

// changedUnseen judges a deployment of which the director has pruned every deploy that git knows.
func (i instance) changedUnseen(manifest []byte, machines []director.Instance) failure {
	sign := signOfChange(i.actual.Report.Disks, disksOf(manifest, machines), machines)
	if sign == "" {
		return failure{}
	}
	return i.partlyApplied("The director has pruned the deployment's tasks, and " + sign + ". Compare the machines and their disks with `epoq render`.")
}

// signOfChange returns "" if the machines show no deploy since the disks were noted.
func signOfChange(noted, found string, machines []director.Instance) string {
	if noted == disksInDoubt {
		return "one of them was a deploy that failed among the machines, with a result that git does not know"
	}
	if cmp.Or(noted, found) != found {
		return "its disks are not those that the pipeline's last deploy left"
	}
	// Another CI or an earlier release has noted none. What a failed deploy leaves is a machine that does not run.
	if noted == "" && slices.ContainsFunc(machines, func(m director.Instance) bool { return m.Failing }) {
		return "a machine is not running, as after a deploy by hand that failed"
	}
	return ""
}

func (i instance) partlyApplied(detail string) failure {
	return failure{
		obstacle: completion.Drift,
		reason:   "an earlier change may be partly applied, and the broker cannot tell how far." + askOperator,
		detail:   detail + " " + i.wayOn("--overwrite-drift", "To deploy all the same"),
	}
}
