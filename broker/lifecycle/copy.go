package lifecycle

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

var errRestoreFrom = errors.New(`parameters.restoreFrom must be like {"instance": "GUID", "backup": "latest"}, ` +
	"with the instance's id as `cf service NAME --guid` prints it, and a backup's id or \"latest\"")

// WithCopyOf returns a request with its parameter restoreFrom as CopyOf. That is the broker's own
// parameter in a service that has backups, so no schema judges it and no model gets it.
func WithCopyOf(req Request, svc *service.Service) (Request, error) {
	value, sent := req.Parameters[service.RestoreFromKey]
	if !sent || svc.Backups == nil {
		return req, nil
	}
	req.Parameters = maps.Clone(req.Parameters)
	delete(req.Parameters, service.RestoreFromKey)
	if value == nil {
		return req, nil
	}
	fields, _ := value.(map[string]any)
	id, _ := fields["instance"].(string)
	backup, isText := fields["backup"].(string)
	if fields["backup"] == nil || strings.EqualFold(backup, record.LatestBackup) {
		backup, isText = record.LatestBackup, true
	}
	hasOtherKey := slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(key string) bool { return key != "instance" && key != "backup" })
	if !record.ValidID(id) || !isText || hasOtherKey {
		return req, Invalid(errRestoreFrom)
	}
	req.CopyOf = record.CopyOf{InstanceID: id, Backup: backup}
	return req, nil
}

// keepsCopyOf refuses an update that names a backup, unless it only repeats the create's, as Kubernetes does.
func (i Instance) keepsCopyOf(req Request) error {
	if req.CopyOf == (record.CopyOf{}) || req.CopyOf == i.Record.CopyOf {
		return nil
	}
	return Invalid(errors.New("parameters.restoreFrom is only for a create, which makes a copy; to replace this instance's data, use its dashboard or ask the service's operator"))
}

// ErrNoSuchSource refuses a copy. The platform checks no access to the id, so one out of reach looks like one that is not there.
var ErrNoSuchSource = Invalid(errors.New("parameters.restoreFrom names no instance of this service in this space"))

// MayCopy refuses to copy anything but an instance of the same service, platform and space. source may be nil.
func MayCopy(made, source *record.Record) error {
	if source == nil || source.ServiceID != made.ServiceID || !source.OpenTo(made.Owner) {
		return ErrNoSuchSource
	}
	if made.Space == "" || !inScope(service.InSpace, made, source) {
		return ErrNoSuchSource
	}
	return nil
}

// RestoreFrom has the create that d begins end with the restore of a backup.
func (d Decision) RestoreFrom(from record.BackupRef) {
	lastOf(d.Record).Transfer = record.AwaitedTransfer{Transfer: record.Transfer{Kind: record.Restore, From: from, SkipBackup: true}}
}
