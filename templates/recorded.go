package templates

import "io/fs"

// Recorded returns the deployments that a readable record names, whatever its service.
func (r *Reader) Recorded(templates fs.FS) map[string]bool {
	records, _ := r.recordsThat(templates, func(*Record) bool { return true }) // Records names the others
	names := make(map[string]bool, len(records))
	for _, record := range records {
		names[record.Deployment] = true
	}
	return names
}
