package director

import (
	"context"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// OrphanedDisks returns how many orphaned disks the director keeps, by the name of the
// deployment that they came from. It needs the scope bosh.admin.
func (c *Client) OrphanedDisks(ctx context.Context) (map[string]int, error) {
	listed, err := readPath[[]boshdirector.OrphanDiskResp](ctx, c, "/disks")
	if err != nil {
		return nil, while(err, "list orphaned disks")
	}
	counts := map[string]int{}
	for _, disk := range listed {
		counts[disk.DeploymentName]++
	}
	return counts, nil
}
