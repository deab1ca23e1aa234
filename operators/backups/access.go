package backups

import (
	"context"
	"time"
)

// Access is what a broker tells a pipeline that is about to back up or restore one instance.
type Access struct {
	Owner         Owner
	Plan, Version string
	// Script is the service's command, ready to run on Machine. Both are empty if BBR scripts are used.
	Machine, Script string
	// Redact takes out of what Script has printed the secrets that are not the deployment's own.
	Redact func(ctx context.Context, output string) string
	// Trouble is why the database could not be made ready. The script may work all the same.
	Trouble error

	Keep Keep
	// KeepFinal is how long the last backup of an earlier instance with this id is kept.
	KeepFinal time.Duration
}

// Method is that of a backup which is made now.
func (a Access) Method() Method {
	if a.Script == "" {
		return BBR
	}
	return Commands
}

// Has reports whether a backup is o's, and not of another tenant's instance that had the same id.
// What was not known of the instance at the time of the backup does not count.
func (o Owner) Has(b Backup) bool {
	fits := func(then, now string) bool { return then == "" || then == now }
	if b.InstanceID != o.InstanceID || b.Service != o.Service {
		return false
	}
	return fits(b.Organization, o.Organization) && fits(b.Space, o.Space) && fits(b.Platform, o.Platform)
}
