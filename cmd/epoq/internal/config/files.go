package config

import (
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// resolve makes local repositories absolute and reads the files that keys name.
// Relative paths start at the configuration's directory, not the current one.
func (c *Config) resolve(path string) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	r := resolver{checker{Config: c}, dir}
	r.repository(&c.Git.Templates, "git.templates")
	r.repository(&c.Git.Secrets, "git.secrets")
	r.pem(&c.Git.SigningKey, "git.signing_key")
	if c.TLS != nil {
		r.tlsFiles(c.TLS)
		r.given(c.TLS.Cert, "tls.cert")
		r.given(c.TLS.Key, "tls.key")
		r.pem(&c.TLS.Cert, "tls.cert")
		r.pem(&c.TLS.Key, "tls.key")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Directors)) {
		d := c.Directors[name]
		r.pem(&d.CACert, d.Key+".ca_cert")
		r.jumpbox(&d)
		if d.CredHub != nil {
			r.pem(&d.CredHub.CACert, d.CredHubKey+".ca_cert")
		}
		c.Directors[name] = d
	}
	for _, name := range slices.Sorted(maps.Keys(c.CloudFoundry)) {
		platform := c.CloudFoundry[name]
		r.pem(&platform.CACert, "cloud_foundry."+name+".ca_cert")
		c.CloudFoundry[name] = platform
		if h := platform.CredHub; h != nil {
			r.pem(&h.CACert, "cloud_foundry."+name+".credhub.ca_cert")
		}
	}
	for _, service := range slices.Sorted(maps.Keys(c.NestedBrokers)) {
		login := c.NestedBrokers[service]
		r.pem(&login.CACert, "nested_brokers."+service+".ca_cert")
		c.NestedBrokers[service] = login
	}
	for _, name := range slices.Sorted(maps.Keys(c.Adapters)) {
		adapter := c.Adapters[name]
		r.given(adapter.Command, "adapters."+name+".command")
		adapter.Command = r.absolute(adapter.Command)
		c.Adapters[name] = adapter
	}
	r.backups(c.Backups)
	return errors.Join(r.errs...)
}

type resolver struct {
	checker
	dir string
}

func (r *resolver) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

func (r *resolver) repository(repo *Repository, key string) {
	// As for git, a colon before the first slash makes it a URL or user@host:path.
	if first, _, _ := strings.Cut(repo.URL, "/"); repo.URL != "" && !strings.Contains(first, ":") {
		repo.URL = r.absolute(repo.URL)
	}
	r.gitLogin(repo, key)
	r.pem(&repo.CACert, key+".ca_cert")
	r.pem(&repo.SSHKey, key+".ssh_key")
	r.read(&repo.KnownHosts, key+".known_hosts", "lines of known_hosts", " AAAA") // how every encoded host key starts
}

// jumpbox leaves it to the director's client to say what is wrong with the URL.
func (r *resolver) jumpbox(d *NamedDirector) {
	r.read(&d.JumpboxHostKey, d.Key+".jumpbox_host_key", "a public key of SSH", " AAAA")
	address, rawQuery, _ := strings.Cut(d.Jumpbox, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || query.Get("private-key") == "" {
		return
	}
	query.Set("private-key", r.absolute(query.Get("private-key")))
	d.Jumpbox = address + "?" + query.Encode()
}

func (r *resolver) pem(value *string, key string) { r.read(value, key, "PEM text", "-----BEGIN") }

// read replaces a file's name with its content, and leaves a value that is the content
// already. mark is a string that such content always has, and a file's name does not.
func (r *resolver) read(value *string, key, content, mark string) {
	if *value == "" || strings.Contains(*value, mark) {
		return
	}
	data, err := os.ReadFile(r.absolute(*value))
	*value = strings.TrimPrefix(string(data), "\uFEFF")
	// The value may be a damaged key, so the message leaves it out.
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) {
		err = failed.Err
	} else if !strings.Contains(*value, mark) {
		// An empty file would pass for an absent key, and so change whom Epoq trusts.
		err = errors.New("the file holds something else, or is not UTF-8")
	}
	r.require(err == nil, key, "must be %s, or the name of a file with that (%v)", content, err)
}
