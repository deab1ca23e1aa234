package openapi

import (
	_ "embed"

	"github.com/epoq-broker/epoq/templates/record"
)

//go:embed runs.yml
var runs []byte

// OfRuns returns the document of an extension that has runs: of a transfer, or else of an errand.
func OfRuns(kind record.TransferKind) (*Document, error) {
	d, err := Parse(runs)
	if err != nil {
		return nil, err
	}
	if kind != record.Restore {
		d.spec.Paths.Value("/runs").Post.RequestBody = nil
	}
	if kind == "" {
		d.spec.Paths.Delete("/backups")
	}
	return d, nil
}
