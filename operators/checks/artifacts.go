package checks

import (
	"context"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/manifests"
)

// Artifacts returns a function that asks a director what each of its deployments uses.
func Artifacts(client *director.Client) func(context.Context) (map[string]manifests.Artifacts, error) {
	return func(ctx context.Context) (map[string]manifests.Artifacts, error) {
		inUse, err := client.InUse(ctx)
		all := make(map[string]manifests.Artifacts, len(inUse))
		for deployment, used := range inUse {
			artifacts := manifests.Artifacts{}
			for _, s := range used.Stemcells {
				artifacts[manifests.Stemcell] = append(artifacts[manifests.Stemcell], manifests.Artifact{Name: s.Name, OS: s.OS, Version: s.Version})
			}
			for _, r := range used.Releases {
				artifacts[manifests.Release] = append(artifacts[manifests.Release], manifests.Artifact{Name: r.Name, Version: r.Version})
			}
			all[deployment] = artifacts
		}
		return all, err
	}
}
