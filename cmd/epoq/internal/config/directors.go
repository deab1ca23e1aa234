package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates/record"
)

// A NamedDirector is one entry of directors. After Load there is at least one, and the short form is among them.
type NamedDirector struct {
	URL            string `yaml:"url"`
	CACert         string `yaml:"ca_cert"`
	Client         string `yaml:"client"`
	ClientSecret   string `yaml:"client_secret"`
	Jumpbox        string `yaml:"jumpbox"`
	JumpboxHostKey string `yaml:"jumpbox_host_key"`

	CredHub      *broker.CredHub `yaml:"credhub"`
	Parallel     int             `yaml:"parallel"`
	MaxInstances *int            `yaml:"max_instances"`
	Closed       bool            `yaml:"closed"`

	// Key and CredHubKey are where the file has it and its CredHub.
	Key, CredHubKey string
}

// HasAddress reports whether the file says how to reach the director. With another CI it need not.
func (d NamedDirector) HasAddress() bool {
	return cmp.Or(d.URL, d.CACert, d.Client, d.ClientSecret, d.Jumpbox, d.JumpboxHostKey) != ""
}

// DirectorNames returns those of all the directors, in order.
func (c *Config) DirectorNames() []string { return slices.Sorted(maps.Keys(c.Directors)) }

// nameDirectors puts director and credhub among directors, as the default one.
func (c *Config) nameDirectors() error {
	if c.Directors != nil && len(c.Directors) == 0 {
		return c.Errorf("directors", "must not be empty; name a director, or remove the key")
	}
	named := map[string]NamedDirector{}
	for name, d := range c.Directors {
		d.Key, d.CredHubKey = "directors."+name, "directors."+name+".credhub"
		d.Parallel = cmp.Or(d.Parallel, c.Pipeline.Parallel)
		named[name] = d
	}
	c.Directors = named
	if len(named) > 0 && c.Director == nil && c.CredHub == nil {
		return nil
	}
	if _, twice := named[record.DefaultDirector]; twice {
		return c.Errorf("directors.default", "is given twice, since director and credhub are its short form: move their keys here")
	}
	d := cmp.Or(c.Director, &Director{})
	named[record.DefaultDirector] = NamedDirector{
		URL: d.URL, CACert: d.CACert, Client: d.Client, ClientSecret: d.ClientSecret, Jumpbox: d.Jumpbox, JumpboxHostKey: d.JumpboxHostKey,
		CredHub: c.CredHub, Parallel: c.Pipeline.Parallel, Key: "director", CredHubKey: "credhub",
	}
	return nil
}

func (c *checker) directors() {
	c.require(c.Pipeline.Kind != COA || len(c.Directors) <= 1, "directors",
		"has %s, and COA deploys to one director: keep one, or set pipeline.kind to builtin or external", strings.Join(c.DirectorNames(), " and "))
	keyOf := map[string]string{} // of the open ones, by URL
	for _, name := range c.DirectorNames() {
		d := c.Directors[name]
		c.require(record.ValidDirectorName(name), d.Key, "its name "+record.DirectorNameRule)
		if d.HasAddress() || name == record.DefaultDirector && c.Director != nil {
			c.directorAddress(d)
		}
		if url := strings.TrimSuffix(d.URL, "/"); url != "" && !d.Closed {
			c.require(keyOf[url] == "", d.Key+".url", "is that of %s too: correct it, or close one of the two", keyOf[url])
			keyOf[url] = d.Key
		}
		if h := d.CredHub; h != nil {
			c.given(h.URL, d.CredHubKey+".url")
			c.given(h.Client, d.CredHubKey+".client")
			c.given(h.ClientSecret, d.CredHubKey+".client_secret")
			c.require(h.DirectorName != "", d.CredHubKey+".director_name", "is required: it is the name that `bosh env` shows")
		}
	}
}

func (c *checker) directorAddress(d NamedDirector) {
	c.given(d.URL, d.Key+".url")
	c.given(d.Client, d.Key+".client")
	c.given(d.ClientSecret, d.Key+".client_secret")
	c.oneLine(d.Jumpbox, d.Key+".jumpbox")
}
