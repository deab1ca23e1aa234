package checks

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// The director keeps only its latest 2,000 deploy tasks, which are the only record of a deploy by
// hand that failed. So a report notes the disks that the pipeline's last deploy left: such a deploy can only
// cost data by way of disks that it has added or replaced.

// DisksInDoubt is noted in their place once such a deploy has been seen, so that it outlasts its task.
// It also stands for disks that could not be listed.
const DisksInDoubt = "unknown"

// DisksOf returns a digest of the machines' disks. It leaves out an errand's, which come with its runs.
func DisksOf(manifest []byte, machines []director.Instance) string {
	errands, err := errandGroups(manifest)
	if err != nil {
		return DisksInDoubt
	}
	var disks []string
	for _, machine := range machines {
		if !slices.Contains(errands, machine.Group) {
			disks = append(disks, machine.Disks...)
		}
	}
	slices.Sort(disks)
	sum := sha256.Sum256([]byte(strings.Join(disks, "\n")))
	return fmt.Sprintf("%x", sum[:16])
}

// errandGroups returns the names of the instance groups that have VMs only while they run.
func errandGroups(manifest []byte) (names []string, _ error) {
	var read struct {
		Groups []struct{ Name, Lifecycle string } `yaml:"instance_groups"`
	}
	if yamlv2.Unmarshal(manifest, &read) != nil { // the library's message may quote a value
		return nil, errors.New("the instance groups of the director's manifest cannot be read")
	}
	for _, group := range read.Groups {
		if group.Lifecycle == "errand" {
			names = append(names, group.Name)
		}
	}
	return names, nil
}

// changedUnseen judges a deployment of which the director has pruned every deploy that git knows.
func changedUnseen(i work.Instance, manifest []byte, machines []director.Instance) Failure {
	sign := signOfChange(i.Actual.Report.Disks, DisksOf(manifest, machines), machines)
	if sign == "" {
		return Failure{}
	}
	return partlyApplied("The director has pruned the deployment's tasks, and " + sign + ". Compare the machines and their disks with `epoq render`.")
}

// signOfChange returns "" if the machines show no deploy since the disks were noted.
func signOfChange(noted, found string, machines []director.Instance) string {
	if noted == DisksInDoubt {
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

func partlyApplied(detail string) Failure {
	return Failure{
		Obstacle: completion.Drift,
		Reason:   "an earlier change may be partly applied, and the broker cannot tell how far." + AskOperator,
		Detail:   detail,
	}
}
