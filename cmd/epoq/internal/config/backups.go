package config

import (
	"fmt"

	"github.com/epoq-broker/epoq/operators/backups"
)

// Backups says where backups are kept, and with which keys.
type Backups struct {
	Store BackupStore `yaml:"store"`
	Keys  []string    `yaml:"keys"`
}

// A BackupStore is an S3 bucket or a directory.
type BackupStore struct {
	URL       string `yaml:"url"`
	Endpoint  string `yaml:"endpoint"`
	Region    string `yaml:"region"`
	AccessKey string `yaml:"access_key"`
	SecretKey string `yaml:"secret_key"`
	CACert    string `yaml:"ca_cert"`
}

// Options returns what backups.Open takes, which also checks them.
func (b *Backups) Options() backups.Options {
	return backups.Options{Store: backups.StoreOptions(b.Store), Keys: b.Keys}
}

func (r *resolver) backups(b *Backups) {
	if b == nil {
		return
	}
	r.pem(&b.Store.CACert, "backups.store.ca_cert")
	for i := range b.Keys {
		r.read(&b.Keys[i], fmt.Sprintf("backups.keys[%d]", i), "the secret key that age-keygen makes", "AGE-SECRET-KEY-")
	}
}
