package templates

import "io/fs"

// BackupsBeingCopied returns the ids of an instance's backups that the create of a copy waits for.
// With an error there may be more.
func (r *Reader) BackupsBeingCopied(templates fs.FS, id string) (ids []string, _ error) {
	records, err := r.OpenRecords(templates)
	for _, rec := range records {
		if last := rec.Last(); last.Outcome == "" && last.AwaitsRestore() && last.Transfer.From.InstanceID == id {
			ids = append(ids, last.Transfer.From.ID)
		}
	}
	return ids, err
}
