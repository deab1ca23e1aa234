package service

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// RestoreFromKey is the parameter of a create that asks for a copy of a backup.
const RestoreFromKey = "restoreFrom"

const (
	defaultBackupTimeout   = 4 * time.Hour
	defaultKeepAfterDelete = 30 * 24 * time.Hour
)

// Backups say how a service's instances are backed up, and for how long their backups are kept.
type Backups struct {
	// Schedule, Spread and MaxAge are as in an Extension.
	Schedule string        `yaml:"schedule"`
	Spread   time.Duration `yaml:"spread"`
	MaxAge   time.Duration `yaml:"max_age"`

	Keep            *Keep         `yaml:"keep"`
	KeepAfterDelete time.Duration `yaml:"keep_after_delete"`
	Timeout         time.Duration `yaml:"timeout"`
	// Tenants offers backups and restores on the dashboard.
	Tenants bool `yaml:"tenants"`
	// BeforeUpgrade takes a backup before a change of version, and before a forced deploy.
	BeforeUpgrade *bool `yaml:"before_upgrade"`

	// Machine runs the two commands. Without them, the deployment's BBR scripts are used.
	Machine string `yaml:"machine"`
	Backup  Script `yaml:"backup"`
	Restore Script `yaml:"restore"`
}

// Keep says for how many days, weeks and months one backup is kept.
type Keep struct {
	Daily   int `yaml:"daily"`
	Weekly  int `yaml:"weekly"`
	Monthly int `yaml:"monthly"`
}

// HasCommands reports whether the service has its own, and so uses no BBR scripts.
func (b *Backups) HasCommands() bool { return b != nil && b.Backup != "" }

// OfOneDatabase reports whether both commands name the database, and so may serve one of several on a server.
func (b *Backups) OfOneDatabase() bool {
	const name = DatabaseVariable + ".name"
	return b != nil && slices.Contains(b.Backup.Variables(), name) && slices.Contains(b.Restore.Variables(), name)
}

// Settings returns what a record keeps of b, which may be nil.
func (b *Backups) Settings() record.BackupSettings {
	if b == nil {
		return record.BackupSettings{}
	}
	return record.BackupSettings{Timeout: record.Duration(b.Timeout), KeepAfterDelete: record.Duration(b.KeepAfterDelete), BeforeUpgrade: *b.BeforeUpgrade}
}

// ForScripts returns the service with, in place of its bindings' variables, those of its scripts that resolve in the same way.
func (s *Service) ForScripts() *Service {
	with := *s
	with.Credentials, with.Database = nil, nil
	if s.Backups != nil {
		with.Credentials = (s.Backups.Backup + " " + s.Backups.Restore).Template()
	}
	return &with
}

// TransferName returns the name of the extension through which Epoq backs up or restores. It
// gives way to one that the service declares. s may be nil.
func (s *Service) TransferName(kind record.TransferKind) string {
	if s == nil {
		return string(kind)
	}
	if e := s.Extension(string(kind)); e != nil && e.Transfer == "" {
		return "epoq-" + string(kind)
	}
	return string(kind)
}

func (c *checker) backups() {
	b := c.Backups
	if b == nil {
		c.require(!c.file.IsEmpty("backups"), "backups", "is empty, so nothing would be backed up: indent its keys, or write true for BBR scripts and the defaults")
		return
	}
	b.Timeout, b.KeepAfterDelete = cmp.Or(b.Timeout, defaultBackupTimeout), cmp.Or(b.KeepAfterDelete, defaultKeepAfterDelete)
	b.Keep, b.BeforeUpgrade = cmp.Or(b.Keep, &Keep{Daily: 7, Weekly: 4}), cmp.Or(b.BeforeUpgrade, new(true))
	c.require(*b.Keep != Keep{}, "backups.keep", "would keep no backup for more than a day: write a number for daily, weekly or monthly, or remove the key")
	c.require(b.Spread == 0 || b.Schedule != "", "backups.spread", "needs a schedule")
	c.backupCommands()

	backup := Extension{
		Transfer: record.Backup, ID: "urn:osbext:epoq-backup:v1", Description: "Back up the instance's data",
		Schedule: b.Schedule, Spread: b.Spread, MaxAge: b.MaxAge,
	}
	c.schedule(&backup, "backups")
	c.supply(backup)
	c.supply(Extension{Transfer: record.Restore, ID: "urn:osbext:epoq-restore:v1", Description: "Replace the instance's data with a backup"})
}

// supply adds an extension of Epoq's own.
func (c *checker) supply(e Extension) {
	e.Path, e.Tenants = c.TransferName(e.Transfer), c.Backups.Tenants
	c.require(c.Extension(e.Name()) == nil, "backups", "needs the path /%s, which an extension has; give that another", e.Name())
	c.Extensions = append(c.Extensions, e)
	c.publish(&e)
}

func (c *checker) backupCommands() {
	b := c.Backups
	if b.Backup == "" && b.Restore == "" {
		c.require(b.Machine == "", "backups.machine", "is only for the commands backup and restore; BBR scripts run wherever they are")
		return
	}
	group, _, _ := strings.Cut(b.Machine, "/")
	c.require(group != "" && !strings.ContainsAny(b.Machine, " ()"), "backups.machine", "must name the machine that runs the commands, as GROUP/first or GROUP/INDEX")
	c.backupCommand(b.Backup, "backups.backup")
	c.backupCommand(b.Restore, "backups.restore")
	c.require(!c.Hosted() || b.OfOneDatabase(), "backups", "both commands must use ((database.name)), or they would reach the parent's other databases")
}

func (c *checker) backupCommand(script Script, key string) {
	c.require(strings.TrimSpace(string(script)) != "", key, "is required: give both backup and restore, or neither to use BBR scripts")
	c.noError(script.check(), key)
	for _, name := range script.Variables() {
		first, inner, _ := strings.Cut(name, ".")
		known, isDatabases := scriptKeys[first]
		if !isDatabases {
			c.noError(checkTemplate("(("+name+"))"), key)
			continue
		}
		c.require(c.MakesUsers(), key, "((%s)) needs the key database in this file", name)
		c.require(slices.Contains(known, inner), key, "((%s)) is not known; after %s. write one of %s", name, first, strings.Join(known, ", "))
	}
}

// backupsOn checks that a child with no model can be backed up on a parent, apart from its siblings.
func (c *checker) backupsOn(parent *Service) {
	if c.Backups == nil {
		return
	}
	c.require(parent.Database != nil, "backups", "needs a model, or a parent with a database, which the service %s has not", parent.Name)
	c.require(c.Backups.HasCommands() || parent.Backups.OfOneDatabase(), "backups",
		"needs machine, backup and restore, since the service %s has no commands that use ((database.name))", parent.Name)
}

// BackupsMixTenants reports whether a backup of an instance of s may hold the data of children in other spaces.
func (c *Catalog) BackupsMixTenants(s *Service) bool {
	if s.Backups.OfOneDatabase() {
		return false
	}
	return slices.ContainsFunc(c.Services, func(child *Service) bool {
		return child.Hosted() && child.Parent.Scope != InSpace && slices.Contains(child.Parent.Services, s.Name)
	})
}

// reviewBackups finds what is wrong with a service's backups, given the other services.
func (c *checker) reviewBackups(catalog *Catalog, doubts *checker) {
	if c.Backups == nil {
		return
	}
	doubts.require(c.Backups.Schedule != "", "backups", "has no schedule, so a backup is taken only on request and before a change; add one, such as schedule: \"0 3 * * *\"")
	doubts.require(c.Layout != record.Linked || !*c.Backups.BeforeUpgrade, "backups", "an edit of a linked model is deployed with no backup first; use layout: pinned, or write before_upgrade: false")
	c.require(!c.Backups.Tenants || !catalog.BackupsMixTenants(c.Service), "backups.tenants",
		"would let a tenant restore the children of other spaces with their own data; use commands with ((database.name)), or remove this key")
}
