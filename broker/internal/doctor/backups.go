package doctor

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/templates/record"
)

// Backups returns what the store says in time of an instance, and whether that is one with backups.
func (c *Census) Backups(ctx context.Context, previews *archive.Previews, id string) (_ archive.Preview, has bool) {
	i, readable := c.instance(c.Line(id))
	if !readable {
		return archive.Preview{}, false
	}
	svc := c.view.ServiceOf(i.Record)
	if i.Record.Settings.Backups == (record.BackupSettings{}) && (svc == nil || svc.Backups == nil) {
		return archive.Preview{}, false
	}
	return previews.Of(ctx, c.view, i.Record), true
}
