package templates

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

// Actual returns what the secrets repository shows of a deployment.
func (r *Reader) Actual(secrets fs.FS, deployment string) (completion.Actual, error) {
	var actual completion.Actual
	var errs [5]error
	paths := r.Paths(deployment)
	actual.Enabled, errs[0] = repofs.Exists(secrets, paths.Enable)
	actual.Deployed, actual.HasManifest, errs[1] = r.markers.Parse(secrets, paths.Manifest, completion.ReadMarker)
	actual.Failed, actual.HasFailure, errs[2] = r.markers.Parse(secrets, paths.Failure, completion.ReadMarker)
	actual.Report, _, errs[3] = r.reports.Parse(secrets, paths.Report, completion.ParseReport)
	if actual.HasFailure || actual.Report.State != completion.Succeeded { // a success removes it
		actual.Applied, _, errs[4] = r.markers.Parse(secrets, paths.Applied, completion.ReadMarker)
	}
	for _, err := range errs {
		if err == nil {
			continue
		}
		if !repofs.IsFileError(err) {
			return completion.Actual{}, err
		}
		actual.Unreadable = errors.Join(actual.Unreadable, err)
	}
	return actual, nil
}

// Occupied reports whether either repository has anything under a deployment's name.
func (r *Reader) Occupied(templates, secrets fs.FS, deployment string) (bool, error) {
	dir := r.Paths(deployment).Dir
	if found, err := repofs.Exists(templates, dir); found || err != nil {
		return found, err
	}
	actual, err := r.Actual(secrets, deployment)
	return actual.Enabled || actual.Present(), err
}

// ActualOf is Actual for a record. While the desired state is COAB's there is no
// epoq to compare, so a marker that equals coab-vars.yml counts as bearing the
// record's epoq. So does a manifest from before there were markers, except during
// an update, since that manifest was there before it.
func (r *Reader) ActualOf(secrets fs.FS, rec *record.Record) (completion.Actual, error) {
	if rec.Hosted() {
		return completion.Actual{}, nil
	}
	actual, err := r.Actual(secrets, rec.Deployment)
	desired := rec.Desired
	if err != nil || desired.COAB == "" {
		return actual, err
	}
	paths := r.Paths(rec.Deployment)
	deployed, found, err := r.fingerprints.Parse(secrets, paths.Manifest, markerFingerprint)
	updating := len(rec.Operations) > 0 && rec.Last().Kind == record.Update
	matches := deployed == desired.COAB || deployed == "" && !updating
	if found && err == nil && matches {
		actual.Deployed = desired.Epoq
	}
	actual.Unreadable = cmp.Or(actual.Unreadable, err)
	if failed, _, err := r.fingerprints.Parse(secrets, paths.Failure, markerFingerprint); err == nil && failed == desired.COAB {
		actual.Failed = desired.Epoq
	}
	return actual, nil
}

// Held returns the path of the manifest that the director was last reported to hold.
func (p Paths) Held(actual completion.Actual) string {
	if actual.OnDirector() != actual.Deployed {
		return p.Applied
	}
	return p.Manifest
}

// Marked returns the values in the marker of the manifest that Paths.Held names. Those
// that the marker lacks are taken from fallback. Frozen and Linked always are.
func (r *Reader) Marked(secrets fs.FS, deployment string, fallback record.Values) (record.Values, error) {
	actual, err := r.Actual(secrets, deployment)
	if err != nil {
		return record.Values{}, err
	}
	path := r.Paths(deployment).Held(actual)
	values, found, err := repofs.Parse(secrets, path, func(manifest []byte) (record.Values, error) {
		marker, err := record.ParseMarker(manifest)
		if err != nil {
			return record.Values{}, err
		}
		return marker.Values(fallback)
	})
	if !found {
		return values, &repofs.FileError{Path: path, Err: fs.ErrNotExist}
	}
	return values, err
}

func markerFingerprint(manifest []byte) (string, error) {
	marker, err := record.ParseMarker(manifest)
	return marker.COAB, err
}
