package director

import (
	"context"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// InUse is the stemcells and releases of one deployment, with "latest" resolved and the releases of
// its add-ons. From the start of a deploy until one succeeds, it has both the old and the new.
type InUse struct {
	Stemcells []Stemcell
	Releases  []Release
}

// InUse returns what each deployment that the client may see uses, by its name. It takes two requests.
func (c *Client) InUse(ctx context.Context) (map[string]InUse, error) {
	listed, err := readPath[[]boshdirector.DeploymentResp](ctx, c, "/deployments?exclude_configs=true&exclude_lock=true")
	if err != nil {
		return nil, while(err, "list deployments")
	}
	uploaded, err := c.Stemcells(ctx) // a deployment's have no operating system
	if err != nil {
		return nil, err
	}
	systems := map[string]string{}
	for _, s := range uploaded {
		systems[s.Name] = s.OS
	}
	all := make(map[string]InUse, len(listed))
	for _, d := range listed {
		var used InUse
		for _, s := range d.Stemcells {
			used.Stemcells = append(used.Stemcells, Stemcell{Name: s.Name, OS: systems[s.Name], Version: s.Version})
		}
		for _, r := range d.Releases {
			used.Releases = append(used.Releases, Release{Name: r.Name, Version: r.Version})
		}
		all[d.Name] = used
	}
	return all, nil
}
