package odb

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// A Config is what matters of the on-demand broker's broker.yml.
type Config struct {
	Broker struct {
		PlanSchemas bool `yaml:"enable_plan_schemas"`
	}
	Bosh struct {
		URL            string
		CACert         string `yaml:"root_ca_cert"`
		Authentication struct {
			Basic struct{ Username, Password string }
			UAA   struct {
				Client struct {
					ID     string `yaml:"client_id"`
					Secret string `yaml:"client_secret"`
				} `yaml:"client_credentials"`
			}
		}
	}
	CF struct {
		UAA struct {
			ClientDefinition map[string]any `yaml:"client_definition"`
		}
	}
	CredHub struct {
		URL string `yaml:"api_url"`
	}
	Adapter    struct{ Path string } `yaml:"service_adapter"`
	Deployment struct {
		Releases  []struct{ Name, Version string }
		Stemcells []struct{ Version string }
	} `yaml:"service_deployment"`
	Catalog offering `yaml:"service_catalog"`
}

type offering struct {
	ID              string
	Name            string `yaml:"service_name"`
	Description     string `yaml:"service_description"`
	Bindable        bool
	PlanUpdatable   bool `yaml:"plan_updatable"`
	Requires, Tags  []string
	Metadata        map[string]any
	DashboardClient map[string]any `yaml:"dashboard_client"`
	Properties      map[string]any `yaml:"global_properties"`
	Quotas          quotas         `yaml:"global_quotas"`
	Maintenance     maintenance    `yaml:"maintenance_info"`
	Plans           []*plan
}

type plan struct {
	ID                string `yaml:"plan_id"`
	Name, Description string
	Free, Bindable    *bool
	Metadata          map[string]any
	Quotas            quotas
	Properties        map[string]any
	Groups            []group     `yaml:"instance_groups"`
	BindingWithDNS    []any       `yaml:"binding_with_dns"`
	Maintenance       maintenance `yaml:"maintenance_info"`
	Errands           struct {
		PostDeploy []errand `yaml:"post_deploy"`
		PreDelete  []errand `yaml:"pre_delete"`
	} `yaml:"lifecycle_errands"`
}

type group struct {
	Name          string
	Instances     int
	VMType        string   `yaml:"vm_type"`
	VMExtensions  []string `yaml:"vm_extensions"`
	DiskType      string   `yaml:"persistent_disk_type"`
	Networks, AZs []string
}

type errand struct {
	Name      string
	Instances []string
}

type quotas struct {
	Instances *int `yaml:"service_instance_limit"`
	Resources map[string]any
}

type maintenance struct {
	Version, Description string
	Public, Private      map[string]any
}

var lineOfFault = regexp.MustCompile(`^line \d+`)

// ReadConfig reads a broker.yml. name is for messages, which quote nothing of the file.
func ReadConfig(name string, data []byte) (*Config, error) {
	if _, err := yamlfile.Decode(name, data, new(map[string]any), nil); err != nil {
		return nil, err
	}
	c := &Config{}
	err := yaml.Unmarshal(data, c)
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return nil, fmt.Errorf("%s: %s has another kind of value than the on-demand broker takes there", name, lineOfFault.FindString(mismatch.Errors[0]))
	}
	if err != nil || c.Catalog.ID == "" {
		return nil, fmt.Errorf("%s is not the on-demand broker's configuration: it has no service_catalog.id at its top. That file is /var/vcap/jobs/broker/config/broker.yml on the broker's VM", name)
	}
	for _, p := range c.Catalog.Plans {
		if p == nil {
			return nil, fmt.Errorf("%s: service_catalog.plans has an empty item", name)
		}
	}
	return c, nil
}

// Director returns the director that the on-demand broker deploys to.
func (c *Config) Director() (*director.Client, error) {
	login := c.Bosh.Authentication
	client, err := director.New(director.Options{
		URL: c.Bosh.URL, CACert: c.Bosh.CACert,
		Client: cmp.Or(login.UAA.Client.ID, login.Basic.Username), ClientSecret: cmp.Or(login.UAA.Client.Secret, login.Basic.Password),
	})
	if err != nil {
		return nil, fmt.Errorf("its section bosh does not name a director: %w", err)
	}
	return client, nil
}

var notPlain = regexp.MustCompile(`[^a-z0-9]+`)

// fileName returns the name of the service's file, its model and its adapter.
func (c *Config) fileName() string {
	return cmp.Or(strings.Trim(fmt.Sprintf("%.20s", notPlain.ReplaceAllString(strings.ToLower(c.Catalog.Name), "-")), "-"), "service")
}
