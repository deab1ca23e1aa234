// Package config reads epoq.yml.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// DefaultRoot is the directory of both repositories that holds the deployments.
const DefaultRoot = "coab-depls"

// The kinds of pipeline.
const (
	Builtin  = "builtin"
	External = "external"
	COA      = "coa"
)

// A Config is epoq.yml, with its defaults filled in and the files it names read.
type Config struct {
	Listen string `yaml:"listen"`
	TLS    *TLS   `yaml:"tls"`
	Auth   struct {
		Platform []Login `yaml:"platform"`
		Operator []Login `yaml:"operator"`
	} `yaml:"auth"`
	Git      Git `yaml:"git"`
	Pipeline struct {
		Kind     string `yaml:"kind"`
		Parallel int    `yaml:"parallel"`
	} `yaml:"pipeline"`
	Health struct {
		Interval time.Duration `yaml:"interval"`
	} `yaml:"health"`
	Director        *Director                     `yaml:"director"`
	CredHub         *broker.CredHub               `yaml:"credhub"`
	Directors       map[string]NamedDirector      `yaml:"directors"`
	ExternalURL     string                        `yaml:"external_url"`
	CloudFoundry    map[string]CloudFoundry       `yaml:"cloud_foundry"`
	Dashboard       *broker.Dashboard             `yaml:"dashboard"`
	NestedBrokers   map[string]broker.NestedLogin `yaml:"nested_brokers"`
	Adapters        map[string]broker.Adapter     `yaml:"adapters"`
	Backups         *Backups                      `yaml:"backups"`
	Services        []string                      `yaml:"services"`
	ReadOnly        bool                          `yaml:"read_only"`
	ReadOnlyMessage string                        `yaml:"read_only_message"`
	Log             struct {
		Level  string `yaml:"level"`
		Format string `yaml:"format"`
	} `yaml:"log"`

	// Errorf describes a mistake at a key of the file.
	Errorf func(key, format string, args ...any) error
}

// TLS is the broker's own certificate chain and its key.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`

	certFile, keyFile string
}

// A Login is a user name and its password.
type Login struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	// Name is that of a platform, which may have several logins.
	Name string `yaml:"name"`
}

// Git says where the repositories are.
type Git struct {
	Templates    Repository    `yaml:"templates"`
	Secrets      Repository    `yaml:"secrets"`
	Root         string        `yaml:"root"`
	PollInterval time.Duration `yaml:"poll_interval"`
	Timeout      time.Duration `yaml:"timeout"`
	HookSecret   string        `yaml:"hook_secret"`
	SigningKey   string        `yaml:"signing_key"`
	Author       struct {
		Name  string `yaml:"name"`
		Email string `yaml:"email"`
	} `yaml:"author"`
}

// A Repository is one branch of one remote.
type Repository struct {
	URL          string `yaml:"url"`
	Branch       string `yaml:"branch"`
	ModelsBranch string `yaml:"models_branch"`
	Username     string `yaml:"username"`
	Password     string `yaml:"password"`
	CACert       string `yaml:"ca_cert"`
	SSHKey       string `yaml:"ssh_key"`
	KnownHosts   string `yaml:"known_hosts"`
	PasswordFile string `yaml:"password_file"`

	GitHubApp *GitHubApp `yaml:"github_app"`
}

// Director says how to reach the BOSH director.
type Director struct {
	URL          string `yaml:"url"`
	CACert       string `yaml:"ca_cert"`
	Client       string `yaml:"client"`
	ClientSecret string `yaml:"client_secret"`

	Jumpbox        string `yaml:"jumpbox"`
	JumpboxHostKey string `yaml:"jumpbox_host_key"`
}

// CloudFoundry says how to reach the servers of the platform with the same name.
type CloudFoundry struct {
	API          string           `yaml:"api"`
	CACert       string           `yaml:"ca_cert"`
	Client       string           `yaml:"client"`
	ClientSecret string           `yaml:"client_secret"`
	BrokerName   string           `yaml:"broker_name"`
	CredHub      *PlatformCredHub `yaml:"credhub"`
}

// PlatformCredHub says how to reach the CredHub at which a platform's apps resolve references.
type PlatformCredHub struct {
	URL          string `yaml:"url"`
	CACert       string `yaml:"ca_cert"`
	Client       string `yaml:"client"`
	ClientSecret string `yaml:"client_secret"`
}

// Load reads a configuration file. The error lists every mistake, one to a line.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: name the configuration with --config, or make one with `epoq init DIR`", path)
	} else if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	c, err := decode(path, data)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.nameDirectors(), c.check(), c.resolve(path)); err != nil {
		return nil, err
	}
	return c, nil
}

func decode(path string, data []byte) (*Config, error) {
	c := &Config{}
	file, err := yamlfile.Decode(path, data, c, expand)
	if err != nil {
		return nil, err
	}
	c.Errorf = file.Errorf
	c.fillDefaults()
	return c, nil
}

func (c *Config) fillDefaults() {
	if port := os.Getenv("PORT"); c.Listen == "" && port != "" {
		c.Listen = ":" + port
	}
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:8080")
	c.Git.Templates.Branch = cmp.Or(c.Git.Templates.Branch, "main")
	c.Git.Secrets.Branch = cmp.Or(c.Git.Secrets.Branch, "main")
	c.Git.Root = cmp.Or(c.Git.Root, DefaultRoot)
	c.Git.PollInterval = cmp.Or(c.Git.PollInterval, 2*time.Second)
	c.Pipeline.Kind = cmp.Or(c.Pipeline.Kind, Builtin)
	c.Health.Interval = cmp.Or(c.Health.Interval, 30*time.Minute)
	c.Log.Level = cmp.Or(c.Log.Level, "info")
	c.Log.Format = cmp.Or(c.Log.Format, "text")
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_][A-Za-z0-9_]*\})?`)

// expand replaces ${NAME} with the environment's value, and $${ with ${. Any other
// ${ is a mistake, or ${NAME:-default} would silently be the password itself.
// It works on parsed values, so whatever a variable holds stays one string.
func expand(value string) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(value, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			err = cmp.Or(err, errors.New("write a variable as ${NAME}, with no default or spaces, and a literal ${ as $${"))
			return ""
		}
		name := match[2 : len(match)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = cmp.Or(err, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
	return expanded, err
}
