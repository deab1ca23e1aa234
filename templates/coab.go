package templates

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/completion"
)

// COABVars is a coab-vars.yml as COAB wrote it, with no epoq. The oldest have few of these keys.
type COABVars struct {
	InstanceID, ServiceID         string
	Platform, Organization, Space string
	// Values have no Epoq, and their COAB is set.
	Values Values
}

// COABVars returns a deployment's coab-vars.yml if COAB wrote it, and else nil.
// The result is shared, and must not be changed.
func (r *Reader) COABVars(templates fs.FS, deployment string) (*COABVars, error) {
	if !plainName.MatchString(deployment) {
		return nil, nil
	}
	vars, _, err := r.coabVars.parse(templates, r.Paths(deployment).Vars, parseCOABVars)
	return vars, err
}

func parseCOABVars(data []byte) (*COABVars, error) {
	var document yaml.Node
	var file struct {
		Epoq            string
		InstanceID      string                   `yaml:"instance_id"`
		ServiceID       string                   `yaml:"service_id"`
		PlanID          string                   `yaml:"plan_id"`
		MaintenanceInfo struct{ Version string } `yaml:"maintenance_info"`
		Parameters      map[string]any
		Context         struct {
			Platform     string
			User         string `yaml:"user_guid"`
			Space        string `yaml:"space_guid"`
			Organization string `yaml:"organization_guid"`
		}
	}
	if yaml.Unmarshal(data, &document) != nil || len(document.Content) == 0 || document.Decode(&file) != nil {
		// The library's message quotes values, and these are a tenant's.
		return nil, errors.New("it is not valid YAML, or not shaped as COAB writes it")
	}
	if file.Epoq != "" {
		return nil, nil
	}
	if file.Parameters == nil {
		file.Parameters = map[string]any{}
	}
	if _, ok := toJSON(file.Parameters); !ok {
		return nil, errors.New("its parameters have a key or a value that JSON cannot hold: put it in quotes")
	}
	c := file.Context
	return &COABVars{file.InstanceID, file.ServiceID, cmp.Or(c.Platform, "cloudfoundry"), c.Organization, c.Space, Values{
		PlanID: file.PlanID, Version: file.MaintenanceInfo.Version, User: c.User, Parameters: file.Parameters, COAB: fingerprint(document.Content[0]),
	}}, nil
}

// markerFingerprint is empty for a manifest with no marker.
func markerFingerprint(manifest []byte) (string, error) {
	var file struct {
		Marker yaml.Node `yaml:"coab_completion_marker"`
	}
	if yaml.Unmarshal(manifest, &file) != nil {
		return "", errors.New("it is not a YAML map")
	}
	if file.Marker.Kind == 0 {
		return "", nil
	}
	return fingerprint(&file.Marker), nil
}

func fingerprint(node *yaml.Node) string {
	sum := sha256.Sum256([]byte(normalised(node, new(int))))
	return fmt.Sprintf("%x", sum[:16])
}

// normalised spells a value without what COA's tools change on the way to the
// marker: key order, quoting, the form of numbers, and keys with nothing in them.
func normalised(node *yaml.Node, visited *int) string {
	if *visited++; *visited > 100_000 { // aliases can unfold without end
		return ""
	}
	var parts []string
	switch node.Kind {
	case yaml.AliasNode:
		return normalised(node.Alias, visited)
	case yaml.SequenceNode:
		for _, item := range node.Content {
			parts = append(parts, normalised(item, visited))
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			if value := normalised(pair[1], visited); value != "" {
				parts = append(parts, normalised(pair[0], visited)+":"+value)
			}
		}
		slices.Sort(parts)
	default:
		text := node.Value
		if number, err := strconv.ParseFloat(text, 64); err == nil && node.ShortTag() == "!!float" {
			text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if text == "" || node.ShortTag() == "!!null" {
			return ""
		}
		return strconv.Quote(text)
	}
	if len(parts) == 0 {
		return ""
	}
	return "(" + strings.Join(parts, ",") + ")"
}

// ActualOf is Actual for a record. While the desired state is COAB's there is no
// epoq to compare, so a marker that equals coab-vars.yml counts as bearing the
// record's epoq. So does a manifest from before there were markers, except during
// an update, since that manifest was there before it.
func (r *Reader) ActualOf(secrets fs.FS, record *Record) (completion.Actual, error) {
	if record.Hosted() {
		return completion.Actual{}, nil
	}
	actual, err := r.Actual(secrets, record.Deployment)
	desired := record.Desired
	if err != nil || desired.COAB == "" {
		return actual, err
	}
	paths := r.Paths(record.Deployment)
	deployed, found, err := r.fingerprints.parse(secrets, paths.Manifest, markerFingerprint)
	updating := len(record.Operations) > 0 && record.Last().Kind == Update
	if found && err == nil && (deployed == desired.COAB || deployed == "" && !updating) {
		actual.Deployed = desired.Epoq
	}
	actual.Unreadable = cmp.Or(actual.Unreadable, err)
	if failed, _, err := r.fingerprints.parse(secrets, paths.Failure, markerFingerprint); err == nil && failed == desired.COAB {
		actual.Failed = desired.Epoq
	}
	return actual, nil
}

// Deployments returns the names of the directories under the root of a
// repository: deployments, models, and whatever else is kept there.
func (r *Reader) Deployments(repository fs.FS) ([]string, error) {
	entries, err := list(repository, r.root)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
