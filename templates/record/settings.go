package record

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// ServiceSettings are the settings of the service file that accepted work depends on.
// The record keeps them, so that the work goes on when that file is broken or gone.
type ServiceSettings struct {
	DisplayName   string         `json:"display_name,omitempty"`
	Timeout       Duration       `json:"timeout"`
	RetainDeleted Duration       `json:"retain_deleted,omitzero"`
	Errands       Errands        `json:"errands,omitzero"`
	NestedBroker  NestedBroker   `json:"nested_broker,omitzero"`
	Backups       BackupSettings `json:"backups,omitzero"`
	// PollingLimit is the shortest maximum_polling_duration of the service's plans.
	// A platform may stop waiting for an operation after that.
	PollingLimit Duration `json:"polling_limit,omitzero"`
}

// Errands name the BOSH errands that are part of an operation.
type Errands struct {
	PostDeploy []string `yaml:"post_deploy" json:"post_deploy,omitempty"`
	PreDelete  []string `yaml:"pre_delete" json:"pre_delete,omitempty"`
	PreUpgrade []string `json:"pre_upgrade,omitempty"`
	// These have, by an errand's name, the only instances on which it runs, as "group" or "group/index".
	PostDeployInstances map[string][]string `json:"post_deploy_instances,omitempty"`
	PreDeleteInstances  map[string][]string `json:"pre_delete_instances,omitempty"`
	PreUpgradeInstances map[string][]string `json:"pre_upgrade_instances,omitempty"`
}

// An ErrandList is one of the lists of Errands, with its instances.
type ErrandList struct {
	Errands   []string            `json:"errands"`
	Instances map[string][]string `json:"errand_instances,omitempty"`
}

// A NestedBroker is a broker that runs inside each deployment.
type NestedBroker struct {
	URL             string `yaml:"url" json:"url"`
	ServiceID       string `yaml:"service_id" json:"service_id,omitempty"`
	PlanID          string `yaml:"plan_id" json:"plan_id,omitempty"`
	ForwardUpdates  bool   `yaml:"forward_updates" json:"forward_updates,omitempty"`
	SkipDeprovision bool   `yaml:"skip_deprovision" json:"skip_deprovision,omitempty"`
}

// A Layout is the way in which an instance's directory holds its model.
type Layout string

// The layouts.
const (
	Pinned Layout = "pinned" // copies from a frozen version of the model
	Linked Layout = "linked" // links to the live model
)

// A Duration is written as text, such as "30m0s".
type Duration time.Duration

// MarshalText writes d as time.Duration prints it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads what MarshalText writes.
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// Set reads a duration as people type it. With String and Type, it makes d a command's flag.
func (d *Duration) Set(text string) error {
	parsed, err := yamlfile.ParseDuration(text)
	*d = Duration(parsed)
	return err
}

// String writes d as time.Duration prints it, but for 0, which a command's help leaves out.
func (d Duration) String() string {
	if d == 0 {
		return "0"
	}
	return time.Duration(d).String()
}

// Type names the kind of flag.
func (*Duration) Type() string { return "duration" }

// NestedURL returns the address of the broker inside the instance's deployment.
// ((instance_id)) is the id as it stands in the deployment's name, so that
// whatever the platform chose, it stays within one label of a host name.
func (r *Record) NestedURL() (string, error) {
	return ExpandPlaceholders(r.Settings.NestedBroker.URL, func(name string, _ int) (string, error) {
		if name == "instance_id" {
			return cmp.Or(repofs.DigestSuffix.FindString(r.Deployment), r.InstanceID), nil
		}
		return r.Deployment, nil
	})
}
